"""What its log shows it doing again and again: retrying, looping, or restarting a child that dies."""

from msgspec.structs import replace

from process_triage.judge.stuck import self_waits
from process_triage.judge.stuck.drafts import Draft, Follow
from process_triage.judge.stuck.waits import Observed
from process_triage.model.introspection import State
from process_triage.model.logs import Crash
from process_triage.model.units import format_duration

LOOP_PAUSE_S = 30
LEAST_CPU_S_PER_START = 0.005
YOUNG_SHARE = 2 / 3  # of its parent's age; the pause after a second death reaches a half
ADVICE_BY_ERROR = {
    "address_in_use": "Its address is taken: end the port's holder, or choose another port.",
    "auth": "Its credentials are refused, which no retry will fix: replace them and restart it.",
    "context_length": "Its prompt is too long for the model: shorten or compact the conversation.",
    "rate_limit": "It is rate limited: wait, run fewer clients on this key, or raise the quota.",
    "http_5xx": "The server is failing: check that service's health.",
    "network": "It cannot reach its peer: check that the service is up and the address is right.",
    "out_of_memory": "It runs out of memory: lower its load or raise its limit.",
    "database": "Its database refuses or cancels its queries: check that server's locks and connections.",
}


def recent_errors(seen: Observed) -> list[str]:
    logs = seen.logs
    recent = {kind: sum(log.signals.get(kind, 0) for log in logs) for log in logs for kind in log.signals}
    listed = ", ".join(f"{kind} {count}" for kind, count in recent.items() if count)
    return [f"In the last minute: {listed}."] if listed else []


def advice(seen: Observed) -> list[str]:
    """None for the errors that a server gives its clients."""
    logs = [log for log in seen.logs if not log.refuses_clients]
    causes = [kind for kind in ADVICE_BY_ERROR if any(log.signals.get(kind) for log in logs)]
    causes = causes or [kind for kind in ADVICE_BY_ERROR if any(log.counts.get(kind) for log in logs)]
    return [ADVICE_BY_ERROR[kind] for kind in causes if kind != "network" or "address_in_use" not in causes]


def _outage(seen: Observed) -> Draft | None:
    if not seen.listens or not any(log.fails_clients for log in seen.logs):
        return None
    doing, errors = "answers every request with a server error", recent_errors(seen)
    if line := next((log.network_line for log in seen.logs if log.signals.get("network")), None):
        doing += ", because it cannot reach a service that it needs"
        return Draft(
            seen, "waiting_on_network", "high", doing, [f"It wrote: {line}", *errors], [ADVICE_BY_ERROR["network"]]
        )
    return Draft(seen, "looping", "high", doing, errors, ["Read its error log for the cause."])


def repetition(seen: Observed) -> Draft | None:
    if found := _outage(seen):
        return found
    if any(log.serves_clients for log in seen.logs):
        return None
    for log in seen.logs:
        if log.retry_line:
            due = f", next in {format_duration(due_in_s)}" if (due_in_s := log.retry_due_in_s or 0) >= 1 else ""
            steps = advice(seen) or ["Read the tail for what it is retrying."]
            is_minor = log.retry_is_occasional or (log.stream == "other" and _has_handed_over(seen))
            doing, wrote = f"is retrying{due}", f"It wrote: {log.retry_line}"
            found = Draft(seen, "retrying", "low" if is_minor else "high", doing, [wrote, *recent_errors(seen)], steps)
            return replace(found, summary=f"{seen.name} {doing}. {wrote}")
    for log in seen.logs:
        # A server may log only the requests that fail.
        if log.loop_line and (log.quiet_s or 0) < LOOP_PAUSE_S and (seen.is_agent or not seen.listens):
            doing = f"has repeated the same step {log.loop_repeats} times or more"
            evidence = [f"It keeps writing: {log.loop_line}", *recent_errors(seen)]
            steps = [*advice(seen), "Interrupt it and remove the cause of that step."]
            return Draft(seen, "looping", "high", doing, evidence, steps)
    return None


def _has_handed_over(seen: Observed) -> bool:
    """It runs a command on its own stdin, as npm does while it checks for an update."""
    view, stdin = seen.view, seen.view.stdio(seen.pid, 0)
    commands = (pid for pid in view.living_children(seen.pid) if not view.table[pid].forked_without_exec)
    return stdin is not None and any((one := view.stdio(pid, 0)) and one.inode == stdin.inode for pid in commands)


def crash_of(seen: Observed) -> Crash | None:
    """A log of deaths counts where children really come and go. A server may also log errors that it survives."""
    if not (crashes := [log.crash for log in seen.all_logs if log.crash]):
        return None
    view, crash = seen.view, max(crashes, key=lambda each: (bool(each.kinds), bool(each.port_hints)))
    if "address_in_use" in crash.kinds and not seen.ports.isdisjoint(crash.port_hints):
        return None  # a second copy of it wrote that
    if not seen.details.has_reaped:
        wants_a_port = "address_in_use" in crash.kinds and any(log.crash for log in seen.logs)
        return crash if wants_a_port and not seen.ports else None
    children = [pid for pid in view.living_children(seen.pid) if pid in seen.children]
    has_young = any(view.age_s(pid) < view.age_s(seen.pid) * YOUNG_SHARE for pid in children)
    program = view.program(seen.pid)
    has_run_many = (
        program.role in ("shell", "service") or seen.process.reaped_cpu_s >= LEAST_CPU_S_PER_START * crash.repeats
    )
    is_between_starts = has_run_many and (program.role == "service" or not (seen.ports or children))
    return crash if has_young or is_between_starts else None


def crash_loop(seen: Observed, follow: Follow) -> Draft | None:
    if (crash := crash_of(seen)) is None:
        return None
    period = f", about every {format_duration(max(1, round(crash.period_s)))}" if crash.period_s else ""
    evidence = [f"Its child has died in the same way {crash.repeats} times or more{period}: {crash.cause}"]
    doing, for_s = "keeps restarting a child that dies", crash.period_s and crash.period_s * (crash.repeats - 1)
    state: State = "crash_looping"
    if not seen.details.has_reaped:
        state, doing, evidence = "retrying", "keeps trying to listen", [f"It wrote: {crash.cause}"]
    if (taken := seen.taken_port) is None:
        is_port = "address_in_use" in crash.kinds
        unseen = ["Its output does not say which port is taken. `pt why :PORT` names the holder."] * is_port
        steps = [*advice(seen), "Mend the cause that its output gives; a restart will not."]
        summary = f"{seen.name} {doing}: {crash.cause}"
        return Draft(seen, state, "high", doing, evidence, steps, unseen, for_s, summary=summary)
    port, pid = taken
    guess = f"Its output does not name the port. Port {port} is in use, and its command or its files name it."
    unseen = [] if port in crash.port_hints else [guess]
    doing += f", because {seen.name_of(pid)} holds port {port}"
    holder = follow(pid)
    then = holder and Draft(holder.seen, holder.state, "none", f"listens on port {port}")
    steps = [f"See whether the port's holder is still wanted: pt why :{port}", "Or give the server another port."]
    return Draft(seen, state, "high", doing, evidence, steps, unseen, for_s, pid, then)


def wait_for_itself(seen: Observed) -> Draft | None:
    if (search := self_waits.futile_search(seen.view, seen.pid)) is None:
        return None
    doing = f"can never finish: {self_waits.why_it_cannot_end(search)}"
    evidence = [f"Its command line has {search.pattern} in it, and no other process that it could mean has."]
    steps = [
        f"What it waits for has ended, so end the loop: pt kill {seen.pid}",
        "Wait on a PID instead (`wait`, `kill -0`), or put one letter of the pattern in brackets: `[n]ame`.",
    ]
    return Draft(seen, "looping", "high", doing, evidence, steps)
