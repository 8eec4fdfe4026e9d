"""Waits on a pipe or a terminal: who is at the other end, and whether they will come back to it."""

from msgspec.structs import replace

from process_triage.judge import activity
from process_triage.judge.stuck import effort
from process_triage.judge.stuck.drafts import Draft, Follow, behind, guessed, sleeps
from process_triage.judge.stuck.waits import Observed, Waiting
from process_triage.model.introspection import Severity
from process_triage.model.snapshot import Descriptor

UNREAD_BYTES = 66 * 1024  # a full pipe, and the little that a program writes elsewhere
SLOWEST_READER_S = 60.0
LONG_HOLD_S = 1.0


def other_end(seen: Observed, end: Descriptor | None) -> int | None:
    peers = seen.view.peers(end) if end else []
    return next((pid for pid in peers if pid != seen.pid), peers[0] if peers else None)


def blocked_output(seen: Observed, waiting: Waiting, follow: Follow) -> Draft:
    found = Draft(seen, "blocked_on_output", "high", "", sleeps(seen, waiting), (), guessed(waiting))
    found = replace(found, for_s=seen.rested_s(waiting))
    if waiting.on and waiting.on.kind == "terminal":
        step = "Press Ctrl-Q there, or check the program or connection that shows that terminal."
        return replace(found, doing=f"cannot write: the terminal {waiting.on.path} takes no output", steps=[step])
    if waiting.wait.kind == "fifo":
        doing = "cannot write: nothing reads the named pipe that it is opening"
        return replace(found, doing=doing, steps=["Start that pipe's reader."])
    pid = other_end(seen, waiting.on)
    full = "socket" if waiting.on and waiting.on.kind in ("unix", "tcp") else "pipe"
    reader = follow(pid) if pid else None
    if reader and waiting.on and _is_only_slower(seen, reader, waiting.on):
        doing = f"waits for {reader.seen.name} to catch up with its output"
        return behind(replace(found, doing=doing, severity="low", culprit=pid), reader)
    steps = (
        f"Look at the reader: pt why {pid}" if pid else "Run pt as root to find the reader.",
        "Have the reader drain it while it waits, or send the output to a file.",
    )
    doing = f"cannot write: its {full} is full, and {seen.name_of(pid) if pid else 'its reader'} is not reading it"
    found = replace(found, doing=doing, steps=steps, culprit=pid)
    return behind(found, reader) if reader else found


def _is_only_slower(seen: Observed, reader: Draft, end: Descriptor) -> bool:
    """A full pipe is how a fast stage waits for a slow one, or for a person at a pager."""
    other, view = reader.seen, seen.view
    if view.program(reader.pid).role == "interactive":
        return True
    if reader.is_held and reader.is_at_least("medium"):
        return False
    stdin, counters = view.stdio(reader.pid, 0), seen.details.counters
    # A parent that polls for its child's exit wakes too, but it has never taken anything.
    has_read = bool(counters) and (counters[-1].written_bytes or 0) > UNREAD_BYTES
    is_its_input = stdin is not None and stdin.inode == end.far_inode
    if effort.is_busy(other) or (is_its_input and reader.state == "waiting_on_child" and reader.culprit != seen.pid):
        return True  # at work on an item, or running a command for it
    last_ran_s = min(Observed(view, pid).all_rested_s for pid in (reader.pid, *other.children) if pid != seen.pid)
    has_woken = last_ran_s < min(
        SLOWEST_READER_S, view.age_s(reader.pid) - effort.STARTUP_S / 2, seen.all_rested_s - 0.1
    )
    return (has_read or is_its_input) and (
        has_woken or other.cpu_pct >= activity.COMPUTING_CPU_PCT or reader.state == "blocked_on_output"
    )


def terminal_input(seen: Observed, waiting: Waiting) -> Draft:
    terminal = f"the terminal {waiting.on.path}" if waiting.on and waiting.on.path != "/dev/tty" else "its terminal"
    severity: Severity = "low" if seen.is_personal or _is_between_turns(seen, waiting) else "medium"
    steps = f"Answer it on {terminal}.", "For unattended runs, give it a non-interactive flag or stdin from /dev/null."
    doing, for_s = f"waits for input on {terminal}", seen.rested_s(waiting)
    return Draft(seen, "waiting_for_input", severity, doing, sleeps(seen, waiting), steps, guessed(waiting), for_s)


def _is_between_turns(seen: Observed, waiting: Waiting) -> bool:
    """A client that someone started by hand has had its answer, and reads the next command."""
    exchanges = [one.exchange for one in seen.sockets.connections if one.is_outgoing and one.exchange]
    is_answered = bool(exchanges) and all(each.sent_packets and not each.sent_last for each in exchanges)
    return is_answered and seen.process.pgid == seen.pid and waiting.on is not None and waiting.on.fd == 0


def piped_input(seen: Observed, waiting: Waiting) -> Draft:
    writer = other_end(seen, waiting.on)
    doing = f"waits for input from {seen.name_of(writer) if writer else 'a pipe'}"
    step = f"If it should have had some, look at the writer: pt why {writer}" if writer else "Write to it or close it."
    return Draft(seen, "waiting_for_input", "none", doing, sleeps(seen, waiting), [step], guessed(waiting))


def left_behind(seen: Observed) -> tuple[Descriptor, list[int]] | None:
    """A pipe that it reads to the end, which only the leftovers of a command that has exited hold open."""
    view, main = seen.view, seen.waits[0] if seen.waits else None
    if main is None or (main.wait.is_event_loop and (seen.listens or main.need == "terminal")):
        return None
    if main.need == "input" and main.on and seen.lasted(main) and not main.wait.is_event_loop:
        ends = [main.on]
    elif main.wait.kind == "events" and main.wait.polls_only is None:
        ends = [
            one for one in seen.held if one.fd > 2 and one.readable and one.kind in ("pipe", "unix") and not one.path
        ]
        ends = [one for one in ends if one.fd in seen.details.watched_for_input or not main.wait.is_event_loop]
    else:
        return None
    for end in ends:
        writers = [pid for pid in view.peers(end) if pid in view.table and pid != seen.pid]
        if writers and all(_was_left(seen, pid, end) for pid in writers):
            return end, sorted(writers, key=view.seniority)
    return None


def _was_left(seen: Observed, writer: int, end: Descriptor) -> bool:
    """It was started for this reader, and has since lost the parent that tied it to the reader."""
    view, line = seen.view, [writer, *seen.view.ancestors(writer)]
    if seen.pid in line or view.seniority(writer) < view.seniority(
        seen.pid if end.fd else seen.process.ppid or seen.pid
    ):
        return False
    is_its_output = any((one := view.stdio(writer, fd)) and one.inode == end.far_inode for fd in (1, 2))
    if end.fd == 0 and seen.process.ppid in line:  # an earlier stage of its pipeline
        return False
    has_lost_its_command = any(view.table[child].is_zombie for child in seen.children) or not seen.children
    return (is_its_output or not view.can_see(writer) or has_lost_its_command) and writer not in view.observer_line


def held_open(seen: Observed, follow: Follow) -> Draft | None:
    if (found := left_behind(seen)) is None:
        return None
    end, (pid, *others) = found
    for_s, holder = seen.view.age_s(pid), follow(pid)
    is_flowing = effort.moved_bytes(seen) > effort.WAKEUP_BYTES or bool(holder and holder.state == "working")
    if end.fd == 0 and is_flowing:  # it is that process's logger
        return None
    doing = f"waits for the end of a command's output, but {seen.name_of(pid)} was left running and holds the pipe open"
    evidence = [
        f"The command has exited. Descriptor {end.fd} sees an end of file only when every writer has closed it."
    ]
    evidence += [f"It is also held by PID {', '.join(map(str, others[:6]))}."] if others else []
    steps = f"Look at the holder: pt why {pid}", "Start it with its output sent elsewhere: >FILE 2>&1"
    severity: Severity = "low" if for_s < LONG_HOLD_S or end.fd == 0 else "high"
    draft = Draft(seen, "waiting_on_child", severity, doing, evidence, steps, (), for_s, pid, is_suspect=True)
    return replace(
        draft, then=holder and Draft(holder.seen, holder.state, "none", f"holds the pipe, and {holder.doing}")
    )
