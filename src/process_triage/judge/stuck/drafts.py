"""A diagnosis while it is being worked out: one process's part, and the part of whoever it waits for."""

from collections.abc import Callable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from process_triage.judge.stuck.waits import MOST_DESCENDANTS, Observed, Waiting, with_descendants
from process_triage.model.introspection import SEVERITIES, Diagnosis, Link, Severity, State
from process_triage.model.units import format_duration

CALM_STATES: tuple[State, ...] = ("working", "idle", "waiting_on_child", "zombie", "unknown")
MOST_EVIDENCE, LONGEST_SUMMARY_CHARACTERS = 12, 500
HIDDEN_CALL = (
    "Its system call is hidden (Yama's ptrace_scope does that), so this rests on where it sleeps and on what it has "
    "open. Run pt as root to be sure."
)


class Draft(Struct, frozen=True):
    seen: Observed
    state: State
    severity: Severity
    doing: str  # follows the process's name
    evidence: Sequence[str] = ()
    steps: Sequence[str] = ()
    unseen: Sequence[str] = ()
    for_s: float | None = None
    culprit: int | None = None
    then: "Draft | None" = None  # whom it waits for
    origin: "Draft | None" = None  # the descendant whose state it has taken over
    summary: str | None = None  # where name and `doing` would not say enough
    is_suspect: bool = False  # unproved and so of low severity, but seldom seen in a healthy program

    @property
    def pid(self) -> int:
        return self.seen.pid

    @property
    def sentence(self) -> str:
        return self.summary or f"{self.seen.name} {self.doing}."

    @property
    def is_held(self) -> bool:
        """It cannot go on by itself. To wait for input is to be ready for work."""
        return self.state not in CALM_STATES and (self.state != "waiting_for_input" or self.is_at_least("medium"))

    def is_at_least(self, severity: Severity) -> bool:
        return SEVERITIES.index(self.severity) <= SEVERITIES.index(severity)

    def at_least(self, severity: Severity) -> "Draft":
        return self if self.is_at_least(severity) else replace(self, severity=severity)

    def adding(self, *evidence: str, steps: Sequence[str] = (), unseen: Sequence[str] = ()) -> "Draft":
        more = (*self.evidence, *evidence), (*self.steps, *steps), (*self.unseen, *unseen)
        return replace(self, evidence=more[0], steps=more[1], unseen=more[2])

    def links(self) -> Iterator["Draft"]:
        link: Draft | None = self
        while link:
            yield link
            link = link.then


# The draft of a process that another one waits for. None if it was not read.
Follow = Callable[[int], Draft | None]


def worst(drafts: Sequence[Draft]) -> Draft | None:
    return min(drafts, key=lambda draft: SEVERITIES.index(draft.severity), default=None)


def behind(draft: Draft, other: Draft) -> Draft:
    """Continues the chain to the process that it waits for, and beyond if that one is stuck too."""
    if not other.is_held or any(link.pid == draft.pid for link in other.links()):
        doing = "is the one that waits" if other.pid == draft.pid else other.doing
        return replace(draft, then=Draft(other.seen, other.state, "none", doing))
    summary = f"{draft.sentence} {other.sentence}"
    if len(summary) > LONGEST_SUMMARY_CHARACTERS:
        *_, last = (link for link in other.links() if link.is_at_least("low") or link is other)
        summary = f"{draft.sentence} In the end, {last.seen.name} {last.doing}."
    found = replace(draft, then=other, summary=summary, steps=(*other.steps, *draft.steps[1:]))
    return found.adding(*other.evidence, unseen=other.unseen)


def taken_over(seen: Observed, child: Draft, doing: str = "waits for its child") -> Draft:
    """The state of a descendant that holds this process up."""
    origin = child.origin or child
    about_itself = f"pt why {seen.pid}"  # as when it does not read the output of the child that it waits for
    return replace(
        child,
        seen=seen,
        doing=doing,
        summary=f"{seen.name} waits for a descendant: {origin.sentence}",
        culprit=child.culprit if child.culprit and not _only_serves(child) else origin.pid,
        then=child,
        origin=origin,
        steps=[step for step in child.steps if not step.endswith(about_itself)],
        is_suspect=False,
    )


def _only_serves(child: Draft) -> bool:
    """Its culprit is a server with no visible fault, so an ancestor's is the descendant that made the call."""
    *_, caller, server = (child, *child.links())
    return (
        child.state == "waiting_on_network" and caller.state == "waiting_on_network" and not server.is_at_least("low")
    )


def sleeps(seen: Observed, waiting: Waiting) -> list[str]:
    wait, on = waiting.wait, waiting.on
    who = f"PID {seen.pid}" if wait.thread_id in (None, seen.pid) else f"Thread {wait.thread_id} of PID {seen.pid}"
    place = f" on descriptor {on.fd} ({on.path or on.kind})" if on and not waiting.is_inferred else ""
    return [f"{who} sleeps in {wait.channel or 'the kernel'}{place}."]


def guessed(waiting: Waiting) -> list[str]:
    if not waiting.is_inferred:
        return []
    polled = "The kernel does not say which descriptors it polls; this is the likeliest of those open."
    return [HIDDEN_CALL if waiting.wait.call_is_hidden else polled]


def look_deeper(seen: Observed) -> str:
    if seen.threads_dumped:
        return "Read its stacks."
    return f"See where it is in its code, if that is Python or Java: pt why {seen.pid} --deep"


def gone(pid: int) -> Diagnosis:
    steps = ("Check the PID. `pt investigate` finds agents without one.",)
    return Diagnosis("gone", f"No process has PID {pid}.", ("It is not in the process table.",), None, steps, "none")


def link_of(draft: Draft) -> Link:
    return Link(draft.pid, draft.seen.label, draft.doing)


def finished(draft: Draft) -> Diagnosis:
    """Adds what holds for any state: the chain, and the last thing that the process said."""
    evidence = list(dict.fromkeys(draft.evidence))[:MOST_EVIDENCE]
    for log in draft.seen.logs[:2]:
        if log.last_line:
            when = "" if log.quiet_s is None else f", {format_duration(log.quiet_s)} ago"
            evidence.append(f"Last output{when}: {log.last_line}")
        elif log.tail == "" and log.stream == "stdout" and not draft.is_held:
            evidence.append(f"The {log.source} is empty. The program may only be buffering its output.")
    if len(with_descendants(draft.seen.view, draft.pid)) > MOST_DESCENDANTS:
        draft = draft.adding(
            unseen=[f"Only {MOST_DESCENDANTS} of its descendants were read. Ask about another by its PID."]
        )
    links = tuple(map(link_of, draft.links()))
    return Diagnosis(
        draft.state,
        draft.sentence,
        tuple(evidence),
        draft.culprit,
        tuple(dict.fromkeys(draft.steps)),
        draft.severity,
        tuple(link.pid for link in links),
        links,
        None if draft.for_s is None else round(draft.for_s, 1),
        tuple(dict.fromkeys(draft.unseen)),
    )
