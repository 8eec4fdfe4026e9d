"""Could anything still wake a family? Only what is proved counts: a wait that cannot be read may end at any time."""

from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.snapshot import Wait

# A handler for any other signal may be a way to ask for work.
FAULT_SIGNALS = ("SIGSEGV", "SIGBUS", "SIGFPE", "SIGILL", "SIGABRT", "SIGTRAP", "SIGSYS")
ROUTINE_SIGNALS = frozenset(("SIGINT", "SIGTERM", "SIGQUIT", "SIGCHLD", "SIGPIPE", "SIGWINCH", *FAULT_SIGNALS))
# The two ways in which a shell script waits without end. Both use a timer that leads to nothing.
ENDLESS_COMMANDS = (("sleep", "infinity"), ("sleep", "inf"), ("tail", "-f", "/dev/null"), ("tail", "-F", "/dev/null"))


def waits_forever(view: View, pid: int, ties: Ties) -> bool:
    """Every thread is in an untimed wait that only its own family could end."""
    details, program = view.details(pid), view.program(pid)
    if program.role == "filter" and (program.label, *program.arguments) in ENDLESS_COMMANDS:
        output = view.stdio(pid, 1)  # in a pipeline, it holds the next command's input open for someone
        return output is None or output.inode not in ties.inner_channels
    if view.table[pid].state != "S" or _may_be_woken(view, pid) or not details.waits:
        return False
    if program.role == "shell" and "SIGTERM" in (details.handled_signals or ()):
        return False  # its trap may take down whatever it set up
    return all(wait.has_timeout is False and _is_for_the_family(view, pid, wait, ties) for wait in details.waits)


def _is_for_the_family(view: View, pid: int, wait: Wait, ties: Ties) -> bool:
    if wait.kind == "mutex":
        return wait.is_shared is False
    if wait.kind == "child":
        return bool(view.living_children(pid))
    if wait.kind not in ("pipe", "events"):
        return wait.kind == "any_signal"
    awaited = [held for held in view.descriptors(pid) if wait.fd in (None, held.fd)]
    return bool(awaited) and all(
        held.far_end == "dead"
        or held.inode in ties.inner_channels
        or held.kind == "null"
        or held.event_source == "loop"
        or (held.kind == "file" and not held.is_system_file)
        for held in awaited
    )


def is_starved_pool(view: View, living: list[int], ties: Ties) -> bool:
    """Workers that wait for tasks on a pipe that only they could write to. Forked ones have no name to go by."""
    is_pool_helper = {pid: view.program(pid).role in ("pool", "helper") for pid in living}
    workers = [pid for pid in living if pid not in view.children or not is_pool_helper[pid]]
    for pid in workers:
        process = view.table[pid]
        if not (process.forked_without_exec or is_pool_helper[pid]) or process.leads_session or pid in view.children:
            return False
    readers = [pid for pid in workers if _waits_only_on_inner_pipes(view, pid, ties)]
    busiest = next((pid for pid in readers if view.program(pid).role != "helper"), None)
    fork_servers = {held.inode for pid in set(living).difference(workers) for held in view.descriptors(pid)}
    if busiest is None or ties.listeners.keys() - fork_servers:
        return False
    if len(workers) == 1 and not view.details(workers[0]).maps_semaphore:
        return False  # a lone daemon may wait on its own pipe for a signal
    return all(_queues_behind(view, pid, busiest) for pid in set(workers).difference(readers))


def _waits_only_on_inner_pipes(view: View, pid: int, ties: Ties) -> bool:
    pipes = [held for held in view.descriptors(pid) if held.kind == "pipe" and held.readable and held.far_end != "dead"]
    details = view.details(pid)
    others = [wait for wait in details.waits or () if wait.kind != "pipe"]
    # A thread whose timeout cannot be read may be about to feed the queue.
    others_are_locked = all(wait.kind == "mutex" and wait.has_timeout is False for wait in others)
    all_inner = bool(pipes) and all(pipe.inode in ties.inner_channels for pipe in pipes)
    return len(others) < len(details.waits or ()) and others_are_locked and all_inner and not _may_be_woken(view, pid)


def _may_be_woken(view: View, pid: int) -> bool:
    details = view.details(pid)
    takes_requests = details.handled_signals is None or not ROUTINE_SIGNALS.issuperset(details.handled_signals)
    return view.ran(pid) or details.has_timer is not False or takes_requests


def _queues_behind(view: View, pid: int, reader: int) -> bool:
    """A twin of the reader, waiting for the lock on the task queue."""
    waits = view.details(pid).waits
    is_twin = (
        view.program(pid).label == view.program(reader).label and view.table[pid].threads == view.table[reader].threads
    )
    is_waiting = bool(waits) and all(wait.kind == "mutex" and not wait.has_timeout for wait in waits or ())
    return is_twin and is_waiting and not _may_be_woken(view, pid) and view.details(pid).maps_semaphore
