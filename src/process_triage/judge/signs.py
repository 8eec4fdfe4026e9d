"""Signs that a family may be wanted. Each is an observation; one that no ground outweighs is a veto."""

from typing import Literal, NamedTuple

Veto = Literal["launcher_lives", "in_use", "producing", "computing", "waiting_for_work", "meant_to_stay", "unexplained"]
SignKind = Literal[
    "client",  # connected to one of its listeners
    "line",  # a pipe, socket pair or terminal with someone on it
    "visit",
    "possible_visit",
    "error_terminal",  # only stderr is on a terminal
    "connection",  # to a server
    "launcher",
    "file",
    "log",
    "cache",
    "writing",  # to a file that it closes again
    "cpu",
    "listener",
    "watch",
    "lock",
    "held_for_others",
    "pid_file",
    "unsaved_work",
    "kept",
    "second_hand",
    "detached",  # by nohup, setsid or ssh
    "double_fork",
    "ignores_hangup",
    "own_session",
    "device",  # a GPU or the kernel's event socket, which browsers and servers open by themselves
    "unknown",
]
VETO_OF: dict[SignKind, Veto] = {
    **dict.fromkeys(("client", "line", "visit", "possible_visit", "error_terminal", "connection"), "in_use"),
    "launcher": "launcher_lives",
    **dict.fromkeys(("file", "log", "cache", "writing"), "producing"),
    "cpu": "computing",
    **dict.fromkeys(("unsaved_work", "kept", "second_hand", "detached"), "meant_to_stay"),
    **dict.fromkeys(("listener", "watch", "lock", "held_for_others", "pid_file"), "waiting_for_work"),
    "double_fork": "meant_to_stay",
    "ignores_hangup": "meant_to_stay",
    "own_session": "meant_to_stay",
    "device": "unexplained",
    "unknown": "unexplained",
}
WEIGHT = {kind: place for place, kind in enumerate(VETO_OF)}  # the most telling first


class Sign(NamedTuple):
    kind: SignKind
    pid: int  # the member that shows it
    detail: str
