"""The grounds for a kill. One is needed, with the owner gone and no veto."""

from process_triage.judge import activity
from process_triage.judge.families import Family, final_output, real_program
from process_triage.judge.programs import SERVANT_ROLES
from process_triage.judge.ties import Ties
from process_triage.judge.view import View
from process_triage.model.candidate import Fact
from process_triage.model.snapshot import Descriptor, Wait

DEAD_ENDS = {"pipe": "a pipe with no reader", "unix": "a closed socket", "terminal": "a hung-up terminal"}


def describe_dead_end(descriptor: Descriptor) -> str:
    return DEAD_ENDS.get(descriptor.kind, "a deleted file")


def _is_dead_line(descriptor: Descriptor | None) -> bool:
    return descriptor is not None and descriptor.kind in ("pipe", "unix") and descriptor.far_end == "dead"


def servant_of(view: View, family: Family) -> int | None:
    """The family's real program, if its signature says that it exists only for its owner."""
    pid = real_program(view, family)
    if view.program(pid).role not in SERVANT_ROLES:
        return None
    # A script that sleeps beside it is no mere wrapper: it has more to do.
    others = set(view.tree(family.top)).difference(view.tree(pid))
    return None if any(view.table[other].comm == "sleep" for other in others) else pid


def may_have_a_ground(view: View, family: Family) -> bool:
    """Whether it is worth finding out who else holds its pipes. Every ground needs a dead end, or a pool."""
    has_dead_end = any(held.far_end == "dead" for pid in family.members for held in view.descriptors(pid))
    return family.owner == "gone" and (has_dead_end or len(family.roots) > 1 or view.closeup(family.top).maps_semaphore)


def find_grounds(view: View, family: Family, ties: Ties, idle_s: float | None) -> list[Fact]:
    grounds = (
        _futile(view, family),
        _servant(view, family, ties, idle_s) or _starved_pool(view, family, ties),
        _homeless(view, family),
        _cut_off(view, family),
    )
    return [ground for ground in grounds if ground]


def _cut_off(view: View, family: Family) -> Fact | None:
    if _is_dead_line(view.stdio(family.top, 0)) and _is_dead_line(final_output(view, family)):
        return Fact("cut_off", "nobody is left on its stdin or stdout")
    return None


def _homeless(view: View, family: Family) -> Fact | None:
    output = final_output(view, family)
    homes = (view.identity(pid).cwd_is_deleted for pid in (family.top, real_program(view, family)))
    if output and output.far_end == "dead" and all(homes):
        return Fact("homeless", f"its folder is deleted and its output goes to {describe_dead_end(output)}")
    return None


def _futile(view: View, family: Family) -> Fact | None:
    for pid in family.members:
        if view.ran(pid) and activity.does_nothing_but_spin(view, pid):
            traffic = activity.sampled_traffic(view, pid)
            is_writing = traffic is not None and traffic.write_calls > traffic.read_calls
            ends = (held for held in view.descriptors(pid) if held.far_end == "dead" and held.kind in DEAD_ENDS)
            if any(end.writable if is_writing else end.readable for end in ends):
                return Fact("futile", f"it spins at {view.cpu_pct((pid,)):.0f}% CPU on a dead end and moves nothing")
    return None


def _servant(view: View, family: Family, ties: Ties, idle_s: float | None) -> Fact | None:
    pid = servant_of(view, family)
    signature = view.program(pid).signature if pid else None
    if pid is None or signature is None:
        return None
    # Behind a wrapper the servant's own stdio may be a live pipe to that wrapper.
    stdin, stdout = _is_dead_line(view.stdio(family.top, 0)), _is_dead_line(final_output(view, family))
    extra_line = any(_is_dead_line(held) for held in view.descriptors(pid) if held.fd > 2)
    if signature.role == "shim":
        is_long_idle = idle_s is not None and idle_s >= view.policy.patience.long_idle_s
        if len(family.members) == 1 and is_long_idle and not ties.clients:
            return Fact("servant", "it is a long-idle shim with neither a container nor an engine")
        return None
    line_is_dead = {
        "stdio_server": stdin and stdout,
        "dev_server": stdout and bool(ties.listeners),  # without a port, the same program is running a build
        "worker": stdout or extra_line,
        "browser": stdout or _is_dead_line(view.stdio(pid, 2)),
    }[signature.role]
    return Fact("servant", f"it ({signature.name}) has lost the only client that it serves") if line_is_dead else None


def _starved_pool(view: View, family: Family, ties: Ties) -> Fact | None:
    """Workers that wait for tasks on a pipe that only they could write to. Forked ones have no name to go by."""
    living = [pid for pid in family.members if not view.table[pid].is_zombie]
    is_pool_helper = {pid: view.program(pid).role in ("pool", "helper") for pid in living}
    workers = [pid for pid in living if pid not in view.children or not is_pool_helper[pid]]
    for pid in workers:
        process = view.table[pid]
        if not (process.forked_without_exec or is_pool_helper[pid]) or process.leads_session or pid in view.children:
            return None
    readers = [pid for pid in workers if _waits_only_on_inner_pipes(view, pid, ties)]
    takers = [pid for pid in readers if view.program(pid).role != "helper"]
    if not takers or ties.listeners.keys() - _helper_listeners(view, living, workers):
        return None
    if len(workers) == 1 and not view.closeup(workers[0]).maps_semaphore:
        return None  # a lone daemon may wait on its own pipe for a signal
    if not all(_queues_behind(view, pid, takers[0]) for pid in set(workers).difference(readers)):
        return None
    return Fact("servant", "its pool workers wait for tasks that cannot come")


def _helper_listeners(view: View, living: list[int], workers: list[int]) -> set[int]:
    """A fork server's socket."""
    return {
        held.inode for pid in set(living).difference(workers) for held in view.descriptors(pid) if held.kind == "unix"
    }


def _waits_only_on_inner_pipes(view: View, pid: int, ties: Ties) -> bool:
    pipes = [held for held in view.descriptors(pid) if held.kind == "pipe" and held.readable and held.far_end != "dead"]
    waits = view.closeup(pid).waits or ()
    on_pipe = [wait for wait in waits if "pipe_read" in wait.channel]
    # A thread whose timeout cannot be read may be about to feed the queue.
    others_are_locked = all(
        _is_untimed_lock(wait) and wait.has_timeout is False for wait in waits if wait not in on_pipe
    )
    all_inner = bool(pipes) and all(pipe.inode in ties.inner_channels for pipe in pipes)
    return bool(on_pipe) and others_are_locked and all_inner and not view.ran(pid)


def _is_untimed_lock(wait: Wait) -> bool:
    return "futex" in wait.channel and not wait.has_timeout


def _queues_behind(view: View, pid: int, reader: int) -> bool:
    """A twin of the reader, waiting for the lock on the task queue."""
    closeup = view.closeup(pid)
    is_twin = (
        view.program(pid).label == view.program(reader).label and view.table[pid].threads == view.table[reader].threads
    )
    is_waiting = bool(closeup.waits) and all(map(_is_untimed_lock, closeup.waits or ())) and not view.ran(pid)
    return is_twin and is_waiting and closeup.maps_semaphore
