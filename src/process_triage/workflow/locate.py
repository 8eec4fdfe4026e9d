"""From what a person names, a PID, a port, a path or a program, to processes."""

import os

from msgspec import Struct

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.host.interface import Scan
from process_triage.judge.selection import bears_name
from process_triage.judge.view import View
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.introspection import Holding
from process_triage.model.patterns import longest_literal
from process_triage.model.settings import Policy
from process_triage.redact import redact_text
from process_triage.workflow.container_index import ContainerIndex, are_forwarders, naming_policy

AS_ROOT = "Other users' descriptors are hidden: try it with sudo."
SEE_PORTS = "See what is running, with its ports: pt ps"


class Subject(Struct, frozen=True):
    """One field is set; or both `path` and `name`, where the text could be either."""

    pid: int | None = None
    ports: range | None = None
    path: str | None = None
    name: str | None = None  # of a program


def holders_of(context: Context, subject: Subject, *, is_to_end: bool = False) -> list[Holding]:
    """The listeners on a port, never its clients; or the users of a path. Empty for a PID or a name."""
    HOST.machine()
    if subject.ports is not None:
        return _listeners_in(context, subject.ports, is_to_end)
    if subject.path is None:
        return []
    shown = redact_text(os.fsencode(subject.path).decode(errors="backslashreplace"))
    kind = HOST.kind_at(subject.path)
    if uses := HOST.path_users(subject.path):
        inside = "something under " if kind == "folder" else ""
        return [Holding(pid, f"{use} {'' if use == 'works in' else inside}{shown}") for pid, use in uses.items()]
    if kind == "silent":
        message = f"The mount under {shown} does not answer, and no process that pt can see holds that name."
        raise TriageError(ErrorCode.IO_ERROR, message, "See who waits for it: pt investigate")
    if kind == "missing":
        program = ", no running program has that name" if subject.name else ""
        message = f"There is no {shown}{program}, and no process holds one that was deleted."
        raise bad_argument(message, "Give a PID, :PORT, path or name. See what is running: pt ps")
    raise bad_argument(f"No process that pt can see holds {shown}.", AS_ROOT if os.geteuid() else "It is free.")


def _listeners_in(context: Context, ports: range, is_to_end: bool) -> list[Holding]:
    index = ContainerIndex(context)
    taken = sorted({*HOST.listening_ports(), *index.published_ports}.intersection(ports)) if len(ports) > 1 else ports
    if not taken:
        raise bad_argument(f"Nothing listens on ports {ports[0]} to {ports[-1]}.", SEE_PORTS)
    found, failures = [], []
    for port in taken:
        try:
            found += _listeners(port, index, is_to_end)
        except TriageError as failure:
            failures.append(failure)
    if not found:
        raise failures[0]
    for passed_over in failures:
        context.warn(str(passed_over))
    return found


def bearers_of(context: Context, name: str) -> list[Holding]:
    """The main processes of the containers with this name, and then the programs."""
    scan = HOST.scan((), frozenset())
    programs = _programs_named(name, scan, naming_policy(context))
    mains = ContainerIndex(context, scan).named(name)
    return [
        *(Holding(pid, f"is the main process of the container {its.label}") for pid, its in mains.items()),
        *(Holding(pid, f"is named {redact_text(name)}") for pid in programs if pid not in mains),
    ]


def _programs_named(name: str, scan: Scan, policy: Policy) -> list[int]:
    """Of any age. Orphans come first, and then the largest."""
    scan.seek_words([longest_literal(name.lower()).rpartition(" ")[2]])
    view = View(scan.snapshot(), policy)
    others = view.snapshot.identities.keys() - {view.snapshot.machine.observer_pid}
    named = {pid for pid in others if bears_name(view.program(pid).label, view.program(pid).names, [name])}
    tops = [pid for pid in named if view.table[pid].ppid not in named or view.table[pid].ppid in view.rows.reapers]
    tops.sort(key=lambda pid: (view.table[pid].ppid not in view.rows.reapers, -view.table[pid].rss_bytes, pid))
    return tops


def _listeners(port: int, index: ContainerIndex, is_to_end: bool) -> list[Holding]:
    """A port that an engine publishes stands for the container, whichever of its helpers holds it."""
    pids = HOST.listeners(port)
    if are_forwarders(pids or []):
        if mains := index.publishing(port, or_udp=pids != []):  # a hidden holder may have it for TCP
            return [Holding(pid, f"gets :{port}, as the container {its.label}") for pid, its in mains.items()]
        if pids and is_to_end and not index.is_whole:
            raise TriageError(
                ErrorCode.PERMISSION_DENIED,
                f"Port {port} is forwarded to a container, and its engine cannot be asked to which.",
                f"Stop it through its engine. To end only the forwarding: pt kill {' '.join(map(str, pids))}",
            )
    if pids is None:
        raise bad_argument(f"Nothing listens on port {port}.", SEE_PORTS)
    if not pids:
        remedy = AS_ROOT if os.geteuid() else "It lies outside this PID namespace, or is the kernel."
        raise TriageError(ErrorCode.PERMISSION_DENIED, f"Port {port} is held by a process that pt cannot see.", remedy)
    return [Holding(pid, f"listens on :{port}") for pid in pids]


def topmost(pids: list[int]) -> list[int]:
    """Without those whose parent is among them, such as a server's workers, which inherit its socket."""
    among = set(pids)
    return [pid for pid in dict.fromkeys(pids) if not ((process := HOST.process(pid)) and process.ppid in among)]
