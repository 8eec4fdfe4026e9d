"""The words of each diagnosis: what is wrong, how that is known, and what to do next."""

from itertools import pairwise

from msgspec.structs import astuple, replace

from process_triage.judge.stuck.waits import Observed, Waiting
from process_triage.judge.view import View
from process_triage.model.introspection import Diagnosis, Severity, State
from process_triage.model.logs import LogReading
from process_triage.model.units import count_of, format_duration
from process_triage.redact import redact_text

_ADVICE_BY_ERROR = {
    "auth": "Its credentials are refused, which no retry will fix: replace them and restart it.",
    "context_length": "Its prompt is too long for the model: shorten or compact the conversation.",
    "rate_limit": "It is rate limited: wait, run fewer clients on this key, or raise the quota.",
    "http_5xx": "The server is failing: check that service's health.",
    "network": "It cannot reach its peer: check that the service is up and the address is right.",
    "out_of_memory": "It runs out of memory: lower its load or raise its limit.",
}


def gone(pid: int) -> Diagnosis:
    steps = ("Check the PID. `pt investigate` finds agents without one.",)
    return Diagnosis("gone", f"No process has PID {pid}.", ("It is not in the process table.",), None, steps, "none")


class Draft(Diagnosis, frozen=True, kw_only=True):
    """A diagnosis that an ancestor may still take over."""

    subject: Observed
    origin: Observed  # the process that was found in this state: the subject, or a descendant
    cause: str  # the origin's own summary
    first_step_is_about: int | None = None


def finished(draft: Draft) -> Diagnosis:
    """Adds what holds for any state: the way to the culprit, and the last thing that the process said."""
    evidence = list(draft.evidence)
    if len(draft.chain) > 1:
        evidence.append("Chain: " + " -> ".join(_named(draft.subject.view, pid) for pid in draft.chain) + ".")
    for log in draft.subject.logs:
        if log.last_line:
            when = "" if log.quiet_s is None else f", {format_duration(log.quiet_s)} ago"
            evidence.append(f"Last output{when}: {log.last_line}")
        elif log.tail == "":
            evidence.append(f"The {log.source} is empty. The program may only be buffering its output.")
    return replace(Diagnosis(*astuple(draft)[: len(Diagnosis.__struct_fields__)]), evidence=tuple(evidence))


def _named(view: View, pid: int) -> str:
    return redact_text(view.describe(pid))


class DiagnosisWriter:
    """Every diagnosis that one process can be given."""

    def __init__(self, seen: Observed) -> None:
        self._seen, self._view, self._pid = seen, seen.view, seen.pid
        self._look_deeper = f"See where it is in its code: pt why {self._pid} --deep (Python), or a debugger."
        self._end_it = f"Or end it: pt kill {self._pid}"

    def _name(self, pid: int) -> str:
        return _named(self._view, pid)

    def _say(
        self,
        state: State,
        severity: Severity,
        what: str,
        evidence: list[str],
        *steps: str,
        culprit: int | None = None,
        about: int | None = None,
    ) -> Draft:
        chain = (self._pid,) if culprit in (None, self._pid) else (self._pid, culprit or 0)
        seen, summary = self._seen, f"{self._name(self._pid)} {what}."
        told = (state, summary, tuple(evidence), culprit, steps, severity, chain)
        return Draft(*told, subject=seen, origin=seen, cause=summary, first_step_is_about=about)

    def _sleeps(self, wait: Waiting) -> list[str]:
        place = f" on descriptor {wait.on.fd} ({wait.on.path or wait.on.kind})" if wait.on else ""
        evidence = [f"PID {self._pid} sleeps in {wait.wait.channel or 'the kernel'}{place}."]
        if wait.is_inferred and wait.wait.call_is_hidden:
            evidence.append(
                "Its system call is hidden (Yama's ptrace_scope does that), so this rests on where it sleeps and "
                "on what it has open. Run pt as root to be sure."
            )
        elif wait.is_inferred:
            evidence.append("The kernel does not say which descriptors it polls; this is the likeliest of those open.")
        return evidence

    def _activity(self) -> list[str]:
        traffic, sample_s = self._seen.traffic, self._view.snapshot.sample_s
        io = f" and moved {traffic.moved_bytes} bytes in {traffic.calls} calls" if traffic else ""
        return [f"In {sample_s:.1f} s PID {self._pid} used {self._seen.cpu_pct:.0f}% of a CPU{io}."]

    def _peer(self, wait: Waiting) -> int | None:
        peers = self._view.peers(wait.on) if wait.on else []
        return next((pid for pid in peers if pid != self._pid), peers[0] if peers else None)

    def zombie(self) -> Draft:
        parent = self._seen.process.ppid
        what = f"has exited, and its parent {self._name(parent)} has not reaped it"
        step = f"Ask the parent to reap it: pt agent apply --pids {self._pid} --action reap --yes"
        return self._say("zombie", "medium", what, ["Its state is Z."], step, culprit=parent or None)

    def stopped(self) -> Draft:
        process = self._seen.process
        evidence = [f"PID {self._pid} is in state {process.state}."]
        if process.state == "t":
            return self._say("stopped", "medium", "is held by a debugger", evidence, "Continue or detach the debugger.")
        if process.tty and process.foreground_pgid != process.pgid:
            evidence.append("Its process group is not its terminal's foreground group.")
            what = "is stopped in the background: it was suspended, or it tried to read its terminal"
            return self._say("stopped", "high", what, evidence, "Run `fg` in the shell that started it.", self._end_it)
        step = f"Let it go on: pt agent apply --pids {self._pid} --action resume --yes"
        return self._say("stopped", "high", "was stopped by a signal", evidence, step)

    def disk_wait(self, wait: Waiting) -> Draft:
        if self._seen.children and wait.wait.kind == "vfork":
            child = self._seen.children[-1]
            what = f"is held in vfork until {self._name(child)} starts its program or exits"
            return self._say(
                "disk_wait", "high", what, self._sleeps(wait), f"Look at it: pt why {child}", culprit=child, about=child
            )
        step = "Check its disks and network mounts, and `dmesg`. Most signals wait until the kernel call returns."
        return self._say("disk_wait", "high", "is in an uninterruptible wait (state D)", self._sleeps(wait), step)

    def file_lock(self, wait: Waiting) -> Draft:
        path, holders = self._seen.details.awaited_lock, self._view.snapshot.lock_waits.get(self._pid)
        lock = f"the lock on {path}" if path else "a file lock"
        if not holders:
            what, step = f"waits for {lock}, whose holder cannot be seen", "Run pt as root to find the holder."
            return self._say("waiting_on_lock", "high", what, self._sleeps(wait), step)
        holder = holders[0]
        what, step = f"waits for {lock}, which {self._name(holder)} holds", f"Look at the holder: pt why {holder}"
        return self._say("waiting_on_lock", "high", what, self._sleeps(wait), step, culprit=holder, about=holder)

    def lock_cycle(self, path: list[int]) -> Draft:
        evidence = [
            f"{self._name(waiter)} waits for {self._name(holder)}"
            + (f", which holds {lock}." if (lock := self._view.details(waiter).awaited_lock) else " to exit.")
            for waiter, holder in pairwise(path)
        ]
        what = "is deadlocked in a cycle of file locks: " + " -> ".join(map(str, path))
        steps = f"End one process of the cycle: pt kill {path[-2]}", "Have the programs take their locks in one order."
        return self._say("deadlocked", "high", what, evidence, *steps, culprit=path[1])

    def mutex_deadlock(self) -> Draft:
        what = f"is deadlocked: all {self._seen.process.threads} threads wait on locks or conditions, with no timeout"
        evidence = ["No thread woke, and none is left to wake another. A program parked until a signal looks the same."]
        return self._say("deadlocked", "high", what, evidence, self._look_deeper, self._end_it)

    def mutex_wait(self, *, timeout_is_hidden: bool) -> Draft:
        evidence = [f"PID {self._pid} has {count_of(self._seen.process.threads, 'thread')}, all waiting on a lock."]
        if timeout_is_hidden:
            evidence.append(
                "Its system call is hidden (Yama's ptrace_scope does that), so the wait may have a timeout."
            )
        return self._say(
            "waiting_on_lock", "low", "waits on a lock or condition in memory", evidence, self._look_deeper
        )

    def blocked_output(self, wait: Waiting) -> Draft:
        if wait.on and wait.on.kind == "terminal":
            what = f"cannot write: the terminal {wait.on.path} takes no output"
            step = "Press Ctrl-Q there, or check the program or connection that shows that terminal."
            return self._say("blocked_on_output", "high", what, self._sleeps(wait), step)
        if wait.wait.kind == "fifo":
            what = "cannot write: nothing reads the named pipe that it is opening"
            return self._say("blocked_on_output", "high", what, self._sleeps(wait), "Start that pipe's reader.")
        reader = self._peer(wait)
        full = "socket" if wait.on and wait.on.kind == "unix" else "pipe"
        what = (
            f"cannot write: its {full} is full, and {self._name(reader) if reader else 'its reader'} is not reading it"
        )
        steps = (
            f"Look at the reader: pt why {reader}" if reader else "Run pt as root to find the reader.",
            "Have the reader drain it while it waits, or send the output to a file.",
        )
        return self._say("blocked_on_output", "high", what, self._sleeps(wait), *steps, culprit=reader, about=reader)

    def terminal_input(self, wait: Waiting) -> Draft:
        terminal = f"the terminal {wait.on.path}" if wait.on and wait.on.path != "/dev/tty" else "its terminal"
        severity: Severity = "low" if self._view.program(self._pid).is_interactive_shell else "medium"
        steps = (
            f"Answer it on {terminal}.",
            "For unattended runs, give it a non-interactive flag or stdin from /dev/null.",
        )
        return self._say("waiting_for_input", severity, f"waits for input on {terminal}", self._sleeps(wait), *steps)

    def piped_input(self, wait: Waiting) -> Draft:
        writer = self._peer(wait)
        what = f"waits for input from {self._name(writer) if writer else 'a pipe'}"
        step = (
            f"If it should have had some, look at the writer: pt why {writer}" if writer else "Write to it or close it."
        )
        return self._say("waiting_for_input", "none", what, self._sleeps(wait), step, about=writer)

    def network(self, wait: Waiting) -> Draft:
        peer = self._peer(wait)
        what = f"waits on its connection to {wait.on.path if wait.on else 'a server'}"
        what += f", served by {self._name(peer)}" if peer else ""
        step = f"Look at the server: pt why {peer}" if peer else "Check that server, and the route to it."
        return self._say(
            "waiting_on_network", "low", what, self._sleeps(wait), step, "Give the call a timeout.", about=peer
        )

    def _errors(self) -> tuple[list[str], list[str]]:
        """The evidence of the last minute's errors, and the advice that fits them."""
        logs = self._seen.logs
        recent = {kind: sum(log.signals.get(kind, 0) for log in logs) for log in logs for kind in log.signals}
        listed = ", ".join(f"{kind} {count}" for kind, count in recent.items() if count)
        causes = [kind for kind in _ADVICE_BY_ERROR if recent.get(kind)]
        causes = causes or [kind for kind in _ADVICE_BY_ERROR if any(log.counts.get(kind) for log in logs)]
        return [f"In the last minute: {listed}."] if listed else [], [_ADVICE_BY_ERROR[kind] for kind in causes]

    def retrying(self, log: LogReading) -> Draft:
        evidence, advice = self._errors()
        due = f", next in {format_duration(due_in_s)}" if (due_in_s := log.retry_due_in_s or 0) >= 1 else ""
        steps = advice or ["Read the tail for what it is retrying."]
        return self._say("retrying", "high", f"is retrying{due}", [f"It wrote: {log.retry_line}", *evidence], *steps)

    def looping(self, log: LogReading) -> Draft:
        evidence, advice = self._errors()
        what = f"has repeated the same step {log.loop_repeats} times or more"
        steps = *advice, "Interrupt it and remove the cause of that step.", self._end_it
        return self._say("looping", "high", what, [f"It keeps writing: {log.loop_line}", *evidence], *steps)

    def futile_spin(self, *, is_busy: bool) -> Draft:
        dead = [str(one.fd) for one in self._seen.held if one.far_end == "dead"]
        evidence = self._activity() + ([f"Descriptors whose other end is closed: {', '.join(dead)}."] if dead else [])
        if not is_busy:
            what = "keeps making reads or writes that move no data; a program that polls looks the same"
            return self._say("spinning", "low", what, evidence, self._look_deeper)
        what = "burns CPU on reads or writes that move no data"
        return self._say("spinning", "high", what, evidence, f"End it: pt kill {self._pid}")

    def silent_spin(self) -> Draft:
        what = "burns CPU with no I/O and no change in memory; a long calculation looks the same"
        return self._say("spinning", "medium", what, self._activity(), self._look_deeper)

    def held_up_by(self, child: Draft) -> Draft:
        # The culprit may be this very process, as when it waits for a child whose output it does not read.
        points_back = child.first_step_is_about == self._pid
        return replace(
            child,
            subject=self._seen,
            summary=f"{self._name(self._pid)} waits for a descendant: {child.cause}",
            culprit_pid=child.culprit_pid or child.chain[0],
            severity="high" if (child.state, child.severity) == ("waiting_for_input", "medium") else child.severity,
            chain=(self._pid, *child.chain),
            next_steps=child.next_steps[points_back:] or (self._end_it,),
            first_step_is_about=None if points_back else child.first_step_is_about,
        )

    def waiting_on_child(self, child: Draft) -> Draft:
        if child.state == "waiting_on_child":
            return self.held_up_by(child)
        pid = child.chain[0]
        what = f"waits for its child {self._name(pid)}"
        what += f", which is {child.state}" if child.state in ("working", "idle") else ""
        step = f"Look at the child: pt why {pid}"
        return self._say("waiting_on_child", "none", what, list(child.evidence), step, culprit=pid)

    def working(self) -> Draft:
        evidence, advice = self._errors()
        return self._say(
            "working",
            "low" if evidence else "none",
            "is working",
            self._activity() + evidence,
            *advice[: len(evidence)],
        )

    def idle(self, wait: Waiting | None) -> Draft:
        ports = sorted({one.port for one in self._seen.held if one.listening and one.port})
        what = "is idle" + (f", listening on port {', '.join(map(str, ports))}" if ports else "")
        evidence, advice = self._errors()
        sleeps = self._sleeps(wait) if wait and wait.wait.channel else []
        severity: Severity = "low" if evidence else "none"
        return self._say("idle", severity, what, self._activity() + sleeps + evidence, *advice[: len(evidence)])

    def idle_above(self, idle: Draft, waiting: list[Draft]) -> Draft:
        return replace(
            idle,
            evidence=(*idle.evidence, *(f"Below it, {child.summary}" for child in waiting)),
            next_steps=(
                *idle.next_steps,
                *(f"If that child should have finished, look at it: pt why {child.chain[0]}" for child in waiting[:1]),
            ),
        )

    def unknown(self) -> Draft:
        evidence = [*self._activity(), "What it has open, or what it waits for, cannot be read."]
        return self._say(
            "unknown", "low", "is asleep, and pt cannot see why", evidence, "Run pt as its owner, or as root."
        )
