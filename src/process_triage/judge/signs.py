"""Signs that a family may be wanted. Each is an observation; one that no ground outweighs is a veto."""

from typing import Literal, get_args

from msgspec import Struct

Veto = Literal["launcher_lives", "in_use", "producing", "computing", "waiting_for_work", "meant_to_stay", "unexplained"]
SignKind = Literal[  # the most telling first
    "client",  # connected to one of its listeners
    "line",  # a pipe, socket pair or terminal with someone on it
    "visit",
    "possible_visit",
    "error_terminal",  # only stderr is on a terminal
    "connection",  # to a server
    "launcher",
    "growing_file",  # written to during the sample, and neither a log nor a database
    "file",
    "writing",  # to a file that it closes again
    "growing_log",  # not the one that it was started with, and written to within the last minute
    "own_log",
    "log",  # inherited, and lately written to
    "cpu",
    "unsaved_work",
    "kept",
    "second_hand",
    "detached",  # by nohup, setsid or ssh
    "listener",
    "watch",
    "lock",
    "held_for_others",
    "pid_file",
    "cache",
    "double_fork",
    "ignores_hangup",
    "own_session",
    "device",  # a GPU or the kernel's event socket, which browsers and servers open by themselves
    "unknown",  # something that no rule explains
    "hidden",  # evidence that could not be read whole
]
SIGNS_OF: dict[Veto, tuple[SignKind, ...]] = {
    "in_use": ("client", "line", "visit", "possible_visit", "error_terminal", "connection"),
    "launcher_lives": ("launcher",),
    "producing": ("growing_file", "file", "writing", "growing_log", "own_log", "log", "cache"),
    "computing": ("cpu",),
    "waiting_for_work": ("listener", "watch", "lock", "held_for_others", "pid_file"),
    "meant_to_stay": (
        "unsaved_work",
        "kept",
        "second_hand",
        "detached",
        "double_fork",
        "ignores_hangup",
        "own_session",
    ),
    "unexplained": ("device", "unknown", "hidden"),
}
# What the table of candidates says of a family that this veto saves.
VETO_IN_BRIEF: dict[Veto, str] = {
    "launcher_lives": "launcher may run",
    "in_use": "still connected",
    "producing": "writes a file",
    "computing": "may be computing",
    "waiting_for_work": "may serve others",
    "meant_to_stay": "meant to stay?",
    "unexplained": "evidence missing",
}
VETO_OF = {kind: veto for veto, kinds in SIGNS_OF.items() for kind in kinds}
WEIGHT = {kind: place for place, kind in enumerate(get_args(SignKind))}


class Sign(Struct, frozen=True):
    kind: SignKind
    pid: int  # the member that shows it
    detail: str
