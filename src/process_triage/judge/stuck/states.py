"""What a process's own state and activity say, where it waits for nobody."""

from msgspec.structs import replace

from process_triage.judge import activity
from process_triage.judge.programs import PERSONAL_ROLES
from process_triage.judge.stuck import calls, effort, repeats, shortages, threads
from process_triage.judge.stuck.drafts import Draft, look_deeper, sleeps
from process_triage.judge.stuck.servers import ports_text
from process_triage.judge.stuck.waits import Observed, Waiting
from process_triage.model.introspection import Severity
from process_triage.model.units import format_duration

MOST_CONNECTIONS_NAMED = 3
SLOWEST_REAP_S = 2.0  # a supervisor may look for exits only once a second


def zombie(seen: Observed) -> Draft:
    parent = seen.process.ppid
    doing = f"has exited, and its parent {seen.name_of(parent)} has not reaped it"
    steps = [f"Ask the parent to reap it: pt agent apply --pids {seen.pid} --action reap --yes"]
    then = (
        Draft(Observed(seen.view, parent), "idle", "none", "has not reaped it") if parent in seen.view.table else None
    )
    for_s = seen.details.since_last_run_s
    severity: Severity = "low" if for_s is not None and for_s < SLOWEST_REAP_S else "medium"
    return Draft(seen, "zombie", severity, doing, ["Its state is Z."], steps, (), for_s, parent or None, then)


def stopped(seen: Observed) -> Draft:
    process, for_s = seen.process, seen.all_rested_s
    evidence = [f"PID {seen.pid} is in state {process.state}."]
    if process.state == "t":
        steps = ["Continue or detach the debugger."]
        return Draft(seen, "stopped", "medium", "is held by a debugger", evidence, steps, for_s=for_s)
    if process.tty and process.foreground_pgid not in (process.pgid, -1):
        evidence.append("Its process group is not its terminal's foreground group.")
        doing = "is stopped in the background: it was suspended, or it tried to read its terminal"
        has_job_control = any(Observed(seen.view, pid).is_personal for pid in seen.view.ancestors(seen.pid))
        in_a_script = "Give it stdin from /dev/null, or keep it in the foreground, as `timeout --foreground` does."
        step = "Run `fg` in the shell that started it." if has_job_control else in_a_script
        severity: Severity = "low" if seen.view.program(seen.pid).role in PERSONAL_ROLES else "high"
        return Draft(seen, "stopped", severity, doing, evidence, [step], for_s=for_s)
    steps = [f"Let it go on: pt agent apply --pids {seen.pid} --action resume --yes"]
    return Draft(seen, "stopped", "high", "was stopped by a signal", evidence, steps, for_s=for_s)


def disk_wait(seen: Observed, waiting: Waiting) -> Draft:
    evidence, for_s = sleeps(seen, waiting), seen.rested_s(waiting)
    if seen.children and waiting.wait.kind == "vfork":
        child = seen.children[-1]
        doing = f"is held in vfork until {seen.name_of(child)} starts its program or exits"
        then = Draft(Observed(seen.view, child), "idle", "none", "has not started its program")
        return Draft(
            seen, "disk_wait", "high", doing, evidence, [f"Look at it: pt why {child}"], (), for_s, child, then
        )
    steps = ["Check its disks and network mounts, and `dmesg`. Most signals wait until the kernel call returns."]
    return Draft(seen, "disk_wait", "high", "is in an uninterruptible wait (state D)", evidence, steps, for_s=for_s)


def spin(seen: Observed) -> Draft | None:
    evidence, deeper = [effort.measured(seen)], [look_deeper(seen)]
    if activity.spins_without_progress(seen.view, seen.pid):
        dead = [str(one.fd) for one in seen.held if one.far_end == "dead"]
        evidence += [f"Descriptors whose other end is closed: {', '.join(dead)}."] if dead else []
        if not effort.is_busy(seen):
            doing = "keeps making reads or writes that move no data; a program that polls looks the same"
            return Draft(seen, "spinning", "low", doing, evidence, deeper)
        steps = [f"It can do nothing more. End it: pt kill {seen.pid}"] if _has_only_dead_ends(seen) else deeper
        return Draft(seen, "spinning", "high", "burns CPU on reads or writes that move no data", evidence, steps)
    if effort.is_busy(seen) and effort.only_computes(seen):
        unseen = [
            "Whether it will ever finish: a long calculation looks the same. Two stacks, a while apart, may tell."
        ]
        closed = [one.remote for one in seen.sockets.connections if one.state == "closing"]
        evidence += [
            f"{remote} has closed its connection. It may be reading the end of that for ever." for remote in closed[:1]
        ]
        found = Draft(
            seen, "spinning", "low", "burns CPU with no I/O and no change in memory", evidence, deeper, unseen
        )
        return replace(found, is_suspect=bool(closed))
    return None


def _has_only_dead_ends(seen: Observed) -> bool:
    is_writing = seen.traffic is not None and seen.traffic.write_calls > seen.traffic.read_calls
    channels = (one for one in seen.held if one.kind in ("pipe", "fifo", "unix", "tcp", "terminal"))
    return {one.far_end for one in channels if (one.writable if is_writing else one.readable)} == {"dead"}


def working(seen: Observed, doing: str = "is working") -> Draft:
    return _calm(Draft(seen, "working", "none", doing, [effort.measured(seen)]))


def idle(seen: Observed) -> Draft:
    main = sleeps(seen, seen.waits[0]) if seen.waits and seen.waits[0].wait.channel else []
    return _calm(Draft(seen, "idle", "none", f"is idle{ports_text(seen)}", [effort.measured(seen), *main]))


def _calm(draft: Draft) -> Draft:
    seen = draft.seen
    errors = repeats.recent_errors(seen)
    advice = repeats.advice(seen)[: len(errors)] if draft.state == "idle" else ()  # one that works has got past them
    found = draft.adding(*errors, *shortages.near_limits(seen), steps=advice)
    found = found.adding(unseen=[*threads.doubts(seen), *_open_questions(seen, draft.state == "idle")])
    return found.at_least("low" if errors else "none")


def _open_questions(seen: Observed, is_idle: bool) -> list[str]:
    questions = []
    if (owed_s := max(calls.owed_answers_s(seen), default=0.0)) >= calls.SHORTEST_PAUSE_S:
        wait = f"A client has had no answer for {format_duration(owed_s)}"
        questions.append(f"{wait}. That is a hung request, or a long poll: pt why {seen.pid} --deep may tell.")
    if not is_idle:
        return questions
    remotes = list(dict.fromkeys(one.remote for one in calls.outgoing(seen) if one.transport == "tcp"))
    if remotes and any(one.wait.kind == "events" for one in seen.waits):
        listed = ", ".join(remotes[:MOST_CONNECTIONS_NAMED])
        questions.append(f"Whether it expects more from {listed}: an answer that broke off looks like a keep-alive.")
    if any(one.kind == "unknown" and one.inode for one in seen.held):
        questions.append("One of its sockets is in another network namespace, or of a kind that pt does not read.")
    if not seen.listens and all(log.tail is None for log in seen.logs):
        questions.append("Its output cannot be read, so a retry or a polling loop would look like rest.")
    return questions


def unknown(seen: Observed) -> Draft:
    unseen = ["What it has open, or what it waits for, cannot be read."]
    steps = ["Run pt as its owner, or as root."]
    if seen.view.hides("waits") and seen.view.can_see(seen.pid):
        unseen, steps = ["This system does not show what a process waits for."], [look_deeper(seen)]
    return Draft(seen, "unknown", "low", "is asleep, and pt cannot see why", [effort.measured(seen)], steps, unseen)
