"""Why a process is stuck, for `pt why`, `introspect` and `investigate`: the answer first, and then what backs it."""

from collections import defaultdict
from collections.abc import Sequence

from process_triage.model.introspection import (
    Diagnosis,
    Finding,
    Introspection,
    IntrospectReply,
    Link,
    Severity,
    Stack,
    State,
    Vitals,
)
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.render.page import Page, blocks
from process_triage.render.text import first_few, pids_text, printable

Report = Introspection | IntrospectReply

MOST_TAIL_LINES = 10
MOST_STACKS, MOST_FRAMES = 8, 15
MOST_WAITING_PROGRAMS = 3
DEEPEST_INDENT, LINKS_AT_EACH_END = 6, 5
STATE_WORDS: dict[State, str] = {
    "working": "working",
    "idle": "idle",
    "waiting_for_input": "waiting for input",
    "blocked_on_output": "blocked on output",
    "waiting_on_lock": "waiting for a lock",
    "deadlocked": "deadlocked",
    "waiting_on_network": "waiting on the network",
    "waiting_on_child": "waiting for a child",
    "retrying": "retrying",
    "looping": "repeating itself",
    "spinning": "in a busy loop",
    "stopped": "stopped",
    "disk_wait": "blocked in the kernel",
    "zombie": "exited and not reaped",
    "gone": "gone",
    "saturated": "overloaded",
    "resource_exhausted": "at a resource limit",
    "crash_looping": "crashing repeatedly",
    "unknown": "state unknown",
}
SEVERITY_STYLES: dict[Severity, str] = {"high": "bold red", "medium": "bold yellow", "low": "bold", "none": "bold"}


def state_text(diagnosis: Diagnosis) -> str:
    """Such as "deadlocked for at least 3m (high severity)"."""
    stuck_for_s = diagnosis.stuck_for_s or 0
    duration = f" for at least {format_duration(stuck_for_s)}" if stuck_for_s >= 1 else ""
    severity = "" if diagnosis.severity == "none" else f" ({diagnosis.severity} severity)"
    return STATE_WORDS[diagnosis.state] + duration + severity


def chain_lines(links: Sequence[Link], *, has_unicode: bool = True) -> list[tuple[str, str]]:
    """The tree's guide and the text of each process on the way to the culprit. One process alone is no chain."""
    fork = "└─ " if has_unicode else "`- "
    texts = [f"{link.pid} {link.cmd_short} {link.doing}" for link in links] if len(links) > 1 else []
    if (between := len(texts) - 2 * LINKS_AT_EACH_END) > 1:
        texts[LINKS_AT_EACH_END:-LINKS_AT_EACH_END] = [f"{between} more processes"]
    return [("   " * min(depth - 1, DEEPEST_INDENT) + fork if depth else "", text) for depth, text in enumerate(texts)]


def tails(found: Report) -> list[tuple[str, str]]:
    """A title and the last lines, for each stream that could be read."""
    both = ("Output", found.stdout_source, found.stdout_tail), ("Error output", found.stderr_source, found.stderr_tail)
    return [(f"{name}, from {source}:", tail) for name, source, tail in both if tail is not None]


def answer_text(found: Report, page: Page) -> str:
    return page.stacked(_headline(found, page), page.paragraph(found.diagnosis.summary))


def introspection_text(found: Report, page: Page, holders: str = "") -> str:
    """`holders` is a sentence on who holds the port or path that was asked about."""
    return blocks(page.stacked(answer_text(found, page), holders and page.paragraph(holders)), _backing(found, page))


def diagnosis_after_verdict(found: Report, page: Page) -> str:
    """For a process whose verdict was the answer."""
    title = page.paragraph(f"Diagnosis: {state_text(found.diagnosis)}")
    return blocks(page.stacked(title, page.paragraph(found.diagnosis.summary, first="  ")), _backing(found, page))


def _headline(found: Report, page: Page) -> str:
    name = f"PID {found.pid}, {found.cmd_short}" if found.cmd_short else f"PID {found.pid}"
    name += f", in container {found.container.label}" if found.container else ""
    return page.heading(f"{name}: {state_text(found.diagnosis)}", SEVERITY_STYLES[found.diagnosis.severity])


def _backing(found: Report, page: Page) -> str:
    diagnosis, vitals, errors = found.diagnosis, found.snapshot, _errors(found)
    no_output = vitals and found.stdout_unavailable
    return blocks(
        _chain(diagnosis.links, page),
        f"Evidence:\n{page.bullets(diagnosis.evidence)}" if diagnosis.evidence else "",
        f"Not seen:\n{page.bullets(diagnosis.unseen)}" if diagnosis.unseen else "",
        _next_steps(diagnosis.next_steps, page),
        *(_listed(title, _quoted(tail), page) for title, tail in tails(found) if tail),
        page.paragraph(f"No output to show. {no_output}") if no_output else "",
        page.paragraph(errors) if errors else "",
        *_stacks(found, page),
        page.paragraph(_vitals(vitals)) if vitals else "",
    )


def _chain(links: Sequence[Link], page: Page) -> str:
    lines = chain_lines(links, has_unicode=page.has_unicode)
    if page.is_markdown:
        return "\n".join("  " * depth + page.paragraph(text, first="- ") for depth, (_, text) in enumerate(lines))
    return "\n".join(page.paragraph(text, first=f"  {guide}") for guide, text in lines)


def _next_steps(steps: Sequence[str], page: Page) -> str:
    if not steps:
        return ""
    if page.is_markdown:
        return _listed("Next:", steps, page)
    return "\n".join(("Next:", *(_step(step, "  - ", page) for step in steps)))


def _step(step: str, first: str, page: Page) -> str:
    """A step that does not end in a full stop ends in a command, which must stay whole to be copied."""
    if step.endswith("."):
        return page.paragraph(step, first=first)
    advice, _, command = step.partition(": ")
    if not command or len(first + step) <= page.width:
        return page.line(first + step)
    return page.paragraph(f"{advice}:", first=first) + "\n" + page.line(f"{' ' * len(first)}  {command}")


def _stacks(found: Report, page: Page) -> list[str]:
    stacks = found.stacks or ()
    parts = [_listed(_stack_title(each), first_few(each.frames, MOST_FRAMES), page) for each in stacks[:MOST_STACKS]]
    if len(stacks) > MOST_STACKS:
        parts.append(page.paragraph(f"And {count_of(len(stacks) - MOST_STACKS, 'more stack')}: see --format json."))
    if found.stacks_unavailable:
        parts.append(
            page.paragraph(f"{'Some stacks are missing' if stacks else 'No stack'}. {found.stacks_unavailable}")
        )
    return parts


def _stack_title(stack: Stack) -> str:
    if stack.alike == 1:
        return f"Stack of thread {stack.thread} in PID {stack.pid}:"
    return f"Stack of {stack.alike} threads in {pids_text(stack.pids or (stack.pid,))}, such as {stack.thread}:"


def findings_text(findings: Sequence[Finding], page: Page) -> str:
    """A few lines for each finding, in the order given."""
    if not findings:
        return page.paragraph(
            "Nothing found: no agent or matching process runs, and none is stuck. Try --patterns NAME."
        )
    return blocks(*(_finding(each, page) for each in findings), f"For the evidence: pt why {findings[0].pid}")


def _finding(found: Finding, page: Page) -> str:
    diagnosis = found.diagnosis
    plan = found.plan_rationale and f"Plan: {found.plan_rationale}"
    notes = diagnosis.summary, _waiting_behind(found.waiting_behind), plan, _errors(found)
    lines = [_headline(found, page), *(page.paragraph(note, first="  ") for note in notes if note)]
    if diagnosis.severity != "none" and diagnosis.next_steps:
        step = diagnosis.next_steps[0]
        lines.append(_next_steps([step], page) if page.is_markdown else _step(step, "  Next: ", page))
    return page.stacked(*lines)


def _waiting_behind(links: Sequence[Link]) -> str:
    pids_by_program = defaultdict(list)
    for link in links:
        pids_by_program[link.cmd_short].append(link.pid)
    programs = [f"{name} ({pids_text(pids)})" for name, pids in pids_by_program.items()]
    listed = "; ".join(first_few(programs, MOST_WAITING_PROGRAMS, "and others"))
    return listed and f"{count_of(len(links), 'process waits', 'processes wait')} behind it: {listed}."


def _vitals(vitals: Vitals) -> str:
    cpu = "?" if vitals.cpu_percent is None else f"{vitals.cpu_percent:.0f}%"
    descriptors, connections = ("?" if count is None else count for count in (vitals.num_fds, vitals.num_connections))
    return (
        f"Process: {vitals.status}, started {vitals.started_at}, CPU {cpu}, memory {format_size(vitals.rss_mb)}, "
        f"descriptors {descriptors}, connections {connections}"
    )


def _errors(found: Report) -> str:
    rows = ((kind, count, found.error_signals.get(kind, 0)) for kind, count in found.error_counts.items())
    counts = ", ".join(
        f"{kind} {count} ({'undated' if recent is None else f'{recent} in the last minute'})"
        for kind, count, recent in rows
        if count or recent
    )
    return counts and f"Errors in its latest output: {counts}"


def _quoted(tail: str) -> list[str]:
    lines = [line for line in tail.split("\n") if line.strip()]  # a screen is mostly blank
    return [f"| {line.expandtabs(4)}" for line in lines[-MOST_TAIL_LINES:]]


def _listed(title: str, lines: Sequence[str], page: Page) -> str:
    """The lines are never wrapped or cut."""
    if page.is_markdown:
        return page.stacked(page.paragraph(title), page.verbatim("\n".join(map(printable, lines))))
    return page.stacked(page.paragraph(title), *(page.line(f"  {line}") for line in lines))
