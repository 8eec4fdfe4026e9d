"""From what a person names, a PID, a port or a path, to processes."""

import os

from msgspec import Struct

from process_triage.host import HOST
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.introspection import Holding
from process_triage.redact import redact_text

AS_ROOT = "Other users' descriptors are hidden: try it with sudo."


class Subject(Struct, frozen=True):
    """Exactly one field is set."""

    pid: int | None = None
    port: int | None = None
    path: str | None = None
    name: str | None = None  # of a program among a plan's rows


def holders_of(subject: Subject) -> list[Holding]:
    """The listeners on a port, never its clients; or the users of a path. Empty for a PID or a name."""
    HOST.machine()
    if subject.port is not None:
        return [Holding(pid, f"listens on :{subject.port}") for pid in _listeners(subject.port)]
    if subject.path is None:
        return []
    shown = redact_text(os.fsencode(subject.path).decode(errors="backslashreplace"))
    if uses := HOST.path_users(subject.path):
        inside = "something under " if os.path.isdir(subject.path) else ""
        return [Holding(pid, f"{use} {'' if use == 'works in' else inside}{shown}") for pid, use in uses.items()]
    if not os.path.lexists(subject.path):
        raise bad_argument(
            f"There is no {shown}, and no process holds one that was deleted.", "Give a PID, :PORT or path."
        )
    raise bad_argument(f"No process that pt can see holds {shown}.", AS_ROOT if os.geteuid() else "It is free.")


def _listeners(port: int) -> list[int]:
    pids = HOST.listeners(port)
    if pids is None:
        raise bad_argument(f"Nothing listens on port {port}.", "`pt` lists leftover processes with their ports.")
    if not pids:
        remedy = AS_ROOT if os.geteuid() else "It lies outside this PID namespace, or is the kernel."
        raise TriageError(ErrorCode.PERMISSION_DENIED, f"Port {port} is held by a process that pt cannot see.", remedy)
    return pids


def topmost(pids: list[int]) -> list[int]:
    """Without those whose parent is among them, such as a server's workers, which inherit its socket."""
    among = set(pids)
    return [pid for pid in pids if not ((process := HOST.process(pid)) and process.ppid in among)]


def wait_for_end(pid: int) -> None:
    """Returns at once if there is no such process."""
    HOST.machine()
    if pid in (1, os.getpid()):
        raise bad_argument(f"pt cannot outlive PID {pid}.", "Give the PID of the program to clean up after.")
    HOST.wait_for_end(pid)
