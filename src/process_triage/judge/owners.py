"""Is the owner gone? And if so, by accident or by design?"""

from signal import SIGHUP, SIGINT, SIGQUIT
from typing import Literal

from process_triage.judge import containers, runs
from process_triage.judge.markers import LAST_COMMAND
from process_triage.judge.supervisors import supervision_of
from process_triage.judge.view import View
from process_triage.model.snapshot import Descriptor, Process

Owner = Literal["gone", "present"] | None


def was_adopted(process: Process, parent: Process) -> bool:
    """A child starts in its parent's session, and can leave it only to lead its own."""
    return process.sid != parent.sid and process.sid != process.pid


def reapers(view: View) -> set[int]:
    return view.rows.reapers | {pid for pid, identity in view.snapshot.identities.items() if identity.is_namespace_init}


def suspects(view: View, reaping: set[int]) -> list[int]:
    """Processes that may have lost their owner, going by the process table alone."""
    table = view.table
    # Leading its own session hides adoption by a subreaper that nothing else gives away, as with a browser.
    return [
        row.pid
        for row in view.snapshot.processes
        if (row.ppid in reaping or row.ppid not in table or (row.threads > 1 and row.sid == row.pid and not row.tty))
        and row.pid != 1
        and not row.is_kernel_thread
        and not row.is_zombie
        and row.pid not in view.observer_line
    ]


def needed_to_tell_owners(view: View, roots: list[int]) -> list[int]:
    """The processes whose descriptors decide whether these suspects are owned, or were run over ssh."""
    free = [root for root in roots if not supervision_of(view, root)]
    parents = (
        parent.pid for root in free if (parent := view.parent(root)) and not was_adopted(view.table[root], parent)
    )
    ssh_leaders = (view.table[root].sid for root in free if "SSH_CONNECTION" in (view.identity(root).environment or ()))
    return [*free, *parents, *ssh_leaders]


def owner_of(view: View, pid: int, reaping: set[int]) -> Owner:
    process, parent = view.table[pid], view.parent(pid)
    if parent is None:
        # Parent 0 lies outside this PID namespace. Any other unseen parent is hidden by hidepid, and only 1 adopts.
        return "gone" if process.ppid == 1 else None
    if pid in view.lost_clients:
        return "gone"
    if supervision_of(view, pid):
        return "present"
    if parent.comm in containers.SHIMS and process.leads_session and containers.is_entry(view, pid):
        return "present"  # the engine started it, and keeps it for whoever asked
    if runs.run_kept_by(view, parent.pid):
        return "present" if runs.was_started_by_its_keeper(view, pid) else "gone"
    if process.comm in containers.SHIMS and any(containers.is_entry(view, each) for each in view.living_children(pid)):
        return "present"  # an engine detaches it, to keep that container
    if was_adopted(process, parent):
        return "gone"
    if process.leads_session:
        if parent.pid in reaping:
            return "gone"
        return None if _has_lost_a_line(view, pid, parent.pid, (1,)) else "present"
    if parent.pid not in reaping:
        return "present"
    # It shares its reaper's session, as in a container: the reaper may have started it.
    if _has_lost_a_line(view, pid, parent.pid, None) or (view.hides("pipes") and _came_from_elsewhere(view, pid)):
        return "gone"
    return "gone" if is_shell_background_job(process) and view.program(parent.pid).role != "shell" else "present"


def _came_from_elsewhere(view: View, pid: int) -> bool:
    """A reaper's own child is in its run, and in its process group or a new one. Only a shell makes shared ones."""
    process, parent = view.table[pid], view.table[view.table[pid].ppid]
    is_in_anothers_group = process.pgid not in (pid, parent.pgid) and view.program(parent.pid).role != "shell"
    return is_in_anothers_group or view.identity(pid).run_id not in (None, view.identity(parent.pid).run_id)


def _has_lost_a_line(view: View, pid: int, parent: int, fds: tuple[int, ...] | None) -> bool:
    """It holds a dead end that it does not share with its parent. A dead stdin alone means nothing."""
    shared = {descriptor.inode for descriptor in view.descriptors(parent)}
    return any(
        _is_lost_line(descriptor) and descriptor.inode not in shared and (fds is None or descriptor.fd in fds)
        for descriptor in view.descriptors(pid)
    )


def _is_lost_line(descriptor: Descriptor) -> bool:
    is_line = descriptor.fd in (1, 2) or (descriptor.fd > 2 and descriptor.kind in ("pipe", "unix"))
    return is_line and descriptor.far_end == "dead"


def is_shell_background_job(process: Process) -> bool:
    """A shell without job control starts `cmd &` with these two ignored."""
    return process.ignores(SIGINT) and process.ignores(SIGQUIT)


def _last_command(view: View, pid: int) -> str:
    """What the nearest bash or zsh above it ran. A program passes that on to the servers that it talks to."""
    stdin = view.stdio(pid, 0)
    is_spoken_to = stdin is not None and stdin.kind in ("pipe", "unix")
    return "" if is_spoken_to else (view.identity(pid).environment or {}).get(LAST_COMMAND, "").rpartition("/")[2]


def script_that_may_have_detached(view: View, pid: int) -> str | None:
    """Under make or dash, `nohup` leaves no trace on a Node program."""
    command = _last_command(view, pid)
    is_script = command in ("make", "gmake", "just", "sh", "dash") or command.endswith(".sh")
    return command if is_script and not {"node", "nodejs"}.isdisjoint(view.program(pid).names) else None


def detaching_command(view: View, pid: int) -> str | None:
    """`nohup` or `setsid`, by the traces that last. Node resets an ignored SIGHUP, and servers handle it."""
    process, stdin, stdout = view.table[pid], view.stdio(pid, 0), view.stdio(pid, 1)
    if (last_command := _last_command(view, pid)) in ("nohup", "setsid"):
        return last_command
    # nohup takes its command's output off the terminal, and leaves it a stdin that cannot be read.
    is_off_terminal = stdout is None or stdout.kind != "terminal"
    if stdout and stdout.path.endswith("/nohup.out"):
        return "nohup"
    if (process.ignores(SIGHUP) and is_off_terminal) or (stdin and stdin.kind == "null" and not stdin.readable):
        return "nohup"
    return "setsid" if process.leads_session and is_shell_background_job(process) else None


def is_ssh_command(view: View, pid: int) -> bool:
    """Run over ssh without a terminal, and not merely a descendant of an editor or CI agent that was."""
    environment, leader = view.identity(pid).environment or {}, view.table[pid].sid
    if "SSH_CONNECTION" not in environment or "SSH_TTY" in environment:
        return False
    if leader == pid or leader not in view.table or not view.can_see(leader):
        return True
    outputs = {descriptor.inode for fd in (1, 2) if (descriptor := view.stdio(pid, fd)) and descriptor.inode}
    return any(descriptor.inode in outputs for fd in (1, 2) if (descriptor := view.stdio(leader, fd)))


def has_outlived_its_session_leader(view: View, pid: int) -> bool:
    process = view.table[pid]
    return process.sid not in view.table and process.pgid == process.sid != 0


def detached_on_purpose(view: View, pid: int) -> bool:
    """It left its session, as daemons do, or it is a server that was started to outlast its terminal."""
    process = view.table[pid]
    serves = any(descriptor.listening or descriptor.locked for descriptor in view.descriptors(pid))
    if process.leads_session or view.program(pid).role in ("daemon", "service", "multiplexer", "terminal"):
        return True
    if serves and detaching_command(view, pid):
        return True
    # Any child of a dead session leader has those numbers, so it must also have a daemon's habits.
    habits = (view.identity(pid).cwd == "/", process.forked_without_exec, not is_shell_background_job(process))
    return has_outlived_its_session_leader(view, pid) and (serves or sum(habits) >= 2)
