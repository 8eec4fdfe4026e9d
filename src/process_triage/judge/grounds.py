"""The grounds for a kill. Each names the signs of being wanted that it outweighs; any other sign vetoes it."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from process_triage.judge.profile import Profile
from process_triage.judge.signs import VETO_OF, Sign, SignKind

GroundName = Literal[
    "run_ended",
    "launcher_asked",
    "launcher_ended",
    "client_gone",
    "can_never_wake",
    "futile_spin",
    "folder_gone",
    "dormant",
]

# A proof from the process itself does not depend on who started it.
ANY_LAUNCHER: tuple[SignKind, ...] = ("launcher", "second_hand")
HOUSEKEEPING: tuple[SignKind, ...] = ("log", "own_log", "cache", "lock", "listener", "watch")
SERVER_HOUSEKEEPING: tuple[SignKind, ...] = (*HOUSEKEEPING, "growing_log")  # for any other job, that is progress
DETACHMENT: tuple[SignKind, ...] = ("detached", "double_fork", "ignores_hangup", "own_session")
NEVER_OUTWEIGHED: tuple[SignKind, ...] = ("client", "unsaved_work", "kept", "second_hand", "hidden")


class Ground(Struct, frozen=True):
    name: GroundName
    detail: str
    outweighs: Collection[SignKind] = ()  # on any member
    outweighs_own: Collection[SignKind] = ()  # only on `own_pids`
    own_pids: Collection[int] = ()

    def leaves(self, signs: list[Sign]) -> list[Sign]:
        return [
            sign
            for sign in signs
            if sign.kind not in self.outweighs and not (sign.kind in self.outweighs_own and sign.pid in self.own_pids)
        ]


def find_grounds(seen: Profile) -> list[Ground]:
    rules = (run_ended, launcher_asked, client_gone, launcher_ended, can_never_wake, futile_spin, folder_gone, dormant)
    return [ground for rule in rules if (ground := rule(seen))]


def run_ended(seen: Profile) -> Ground | None:
    """The user said that it should end with `pt run`, or with the CI job whose last step this is."""
    if seen.origin.claim.due and not seen.origin.claim.is_mine:  # the claim has already left out whatever stays
        return Ground("run_ended", "it was started under pt run, whose command has exited", tuple(VETO_OF))
    mark = seen.origin.declared_over
    if mark is None or seen.origin.is_running or seen.origin.was_handed_on:
        return None
    respected = NEVER_OUTWEIGHED
    if not mark.launcher.ends_leftovers:  # there, leaving a server running is how a job deploys
        respected += ("detached", "double_fork") if seen.makeup.tools else (*DETACHMENT, "listener", "pid_file")
    outweighs = [kind for kind in VETO_OF if kind not in respected]
    return Ground("run_ended", f"it belongs to a {mark.launcher.name} run that has finished", outweighs)


def launcher_asked(seen: Profile) -> Ground | None:
    if not (seen.origin.claim.is_mine and (agent := seen.origin.claim.due)):
        return None
    # With pipes hidden, its tasks cannot be told from the servers that it still talks to.
    outweighs = [kind for kind in VETO_OF if kind != "hidden" or not seen.view.hides("pipes")]
    return Ground("launcher_asked", f"{agent.name}, which started it, asks to end what it has running", outweighs)


def launcher_ended(seen: Profile) -> Ground | None:
    tools = seen.makeup.tools
    if not seen.origin.has_ended or not (tools or seen.is_managed):
        return None
    what = (
        "a development tool" if tools else "a stdio server" if seen.makeup.is_launchers_server else "a background task"
    )
    detail = f"it is {what}, and {seen.origin.chain[0].name}, which started it, has ended"
    if tools:
        return Ground(
            "launcher_ended", detail, (*SERVER_HOUSEKEEPING, "own_session", "cpu", "writing", "device", "pid_file")
        )
    own: tuple[SignKind, ...] = ("own_session",)
    return Ground(
        "launcher_ended", detail, HOUSEKEEPING if seen.makeup.is_task else SERVER_HOUSEKEEPING, own, seen.family.roots
    )


def client_gone(seen: Profile) -> Ground | None:
    view, principals = seen.view, seen.makeup.principals
    usual = (*ANY_LAUNCHER, "log", "watch", "error_terminal", "own_session", "double_fork", "pid_file")
    if seen.filters_have_no_reader:
        return Ground(
            "client_gone",
            "it is a simple command, like cat or sleep, whose output nobody reads",
            (*usual, "cpu", "writing"),
        )
    usual += ("own_log", "growing_log")
    if seen.is_starved_pool:
        detail = "it is a pool of workers whose parent has exited, so no task can reach them"
        return Ground("client_gone", detail, (*usual, "cache", "file", "lock", "listener", "connection", "device"))
    if seen.is_idle_shim:
        detail = "it is a container shim that has long been idle, with no container and no engine"
        return Ground("client_gone", detail, (*usual, "listener"))
    if not seen.makeup.servers_have_no_client:
        return None
    detail = "the client that started it has exited"
    usual += ("cache", "lock", "device", "file", "writing")
    # A headless agent that is busy or waits for an answer may still finish its task.
    not_agents = {pid for pid in seen.living if view.program(pid).role != "agent"}
    if any(view.program(pid).role in ("browser", "worker") for pid in principals):
        usual += ("listener", "growing_file")  # a port for their driver or debugger; traces and coverage
    return Ground("client_gone", detail, usual, ("connection", "cpu"), not_agents)


def can_never_wake(seen: Profile) -> Ground | None:
    if not (seen.output_is_dead and seen.waits_forever):
        return None
    detail = "nobody reads its output, and it waits for something that can never happen"
    return Ground("can_never_wake", detail, (*ANY_LAUNCHER, *DETACHMENT))


def futile_spin(seen: Profile) -> Ground | None:
    if not seen.spinners:
        return None
    detail = f"it burns {seen.view.cpu_pct(seen.spinners):.0f}% CPU retrying a closed pipe or terminal"
    own: tuple[SignKind, ...] = ("cpu", "writing", "ignores_hangup")
    return Ground("futile_spin", detail, (*ANY_LAUNCHER, "own_session"), own, seen.spinners)


def folder_gone(seen: Profile) -> Ground | None:
    if not (seen.makeup.tools or seen.is_test_server) or not seen.makeup.project_is_gone:
        return None
    what = "a development tool" if seen.makeup.tools else "a finished test run's server"
    return Ground("folder_gone", f"it is {what} whose project folder was deleted", SERVER_HOUSEKEEPING)


def dormant(seen: Profile) -> Ground | None:
    if not seen.is_dormant:
        return None
    return Ground(
        "dormant", "its stdin and stdout are closed, and it has been idle for longer than the config's dormant_after"
    )
