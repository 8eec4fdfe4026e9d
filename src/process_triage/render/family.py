"""What `pt why`, the report and the TUI say about one family. Plain text: the caller escapes it for its own medium."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from process_triage.model.candidate import Candidate, LauncherState, Member
from process_triage.model.settings import Classification, LauncherKind
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.render.outcomes import StatusKind
from process_triage.render.text import ports_text, printable, with_container

MOST_TREE_LINES = 200
DEEPEST_INDENT = 12
UNSAVED_DATA = "It may hold unsaved data."
CLASS_WORDS: dict[Classification, str] = {
    "useful": "useful",
    "useful_bad": "in use but misbehaving",
    "abandoned": "abandoned",
    "zombie": "zombie",
}
ID_WORDS: dict[LauncherKind, str] = {"agent": "session", "ci": "job", "test": "test", "run": "run"}
STATE_CLAUSES: dict[LauncherState, str] = {
    "ended": "which has ended",
    "running": "which is still running",
    "unknown": "which may still be running",
}


class Section(NamedTuple):
    label: str
    texts: Sequence[str]
    kind: StatusKind = "neutral"
    is_code: bool = False


class TreeLine(NamedTuple):
    guide: str  # the tree's lines to the left of this process
    member: Member


def process_tree(members: Sequence[Member]) -> tuple[list[TreeLine], int]:
    """The members in tree order, and how many more did not fit. Orphaned siblings are roots of their own."""
    pids = {member.pid for member in members}
    children = defaultdict(list)
    roots = []
    for member in members:
        if member is members[0] or member.ppid not in pids:
            roots.append(member)
        else:
            children[member.ppid].append(member)
    lines: list[TreeLine] = []
    waiting = [(root, "", "") for root in reversed(roots)]
    while waiting and len(lines) < MOST_TREE_LINES:
        member, guide, indent = waiting.pop()
        lines.append(TreeLine(guide, member))
        indent = indent[: 3 * DEEPEST_INDENT]
        for place, child in enumerate(reversed(children.pop(member.pid, []))):
            fork, stem = ("├─ ", "│  ") if place else ("└─ ", "   ")
            waiting.append((child, indent + fork, indent + stem))
    return lines, len(members) - len(lines)


def tree_lines(members: Sequence[Member], most: int = MOST_TREE_LINES) -> list[str]:
    lines = process_tree(members)[0][:most]
    texts = [f"{guide}{each.pid} {printable(each.cmd_short)} ({format_size(each.memory_mb)})" for guide, each in lines]
    return [*texts, f"and {len(members) - len(lines)} more"] if len(members) > len(lines) else texts


def likelihood(candidate: Candidate) -> str:
    """Such as "abandoned (99.8%)". Rounded down, so that it never claims certainty."""
    probability: float = getattr(candidate.posterior, candidate.classification)
    return f"{CLASS_WORDS[candidate.classification]} ({min(int(probability * 1000), 999) / 10:.1f}%)"


def name_text(candidate: Candidate) -> str:
    """The program, and how many more processes the family has."""
    others = candidate.blast_radius.child_count
    name = with_container(candidate.cmd_short, candidate.container)
    return f"{name} +{others}" if others else name


def launcher_text(candidate: Candidate) -> str:
    """Such as "claude ended", for a column. Empty when it has no launcher."""
    launcher = candidate.started_by
    if launcher is None:
        return ""
    return f"{launcher.name} {'?' if launcher.state == 'unknown' else launcher.state}"


def launcher_section(candidate: Candidate) -> list[Section]:
    if (launcher := candidate.started_by) is None:
        return []
    known = (launcher.id and f"{ID_WORDS[launcher.kind]} {launcher.id}", launcher.pid and f"PID {launcher.pid}")
    which = ", ".join(part for part in known if part)
    who = f"{launcher.name} ({which})" if which else launcher.name
    return [Section("Started by", [f"{who}, {STATE_CLAUSES[launcher.state]}: {launcher.evidence}"])]


def age_text(candidate: Candidate) -> str:
    return format_duration(candidate.evidence.age_minutes * 60)


def size_text(candidate: Candidate) -> str:
    radius = candidate.blast_radius
    memory = "memory unknown" if radius.memory_mb is None else format_size(radius.memory_mb)
    return f"{count_of(radius.process_count, 'process', 'processes')}, {memory}"


def cautions(candidate: Candidate) -> list[str]:
    """What a person should know before acting, besides the vetoes."""
    notes = []
    if candidate.protected:
        notes.append(f"Protected: {candidate.protected}")
    if candidate.reversibility.data_at_risk:
        notes.append(UNSAVED_DATA)
    if candidate.supervisor.detected:
        command = candidate.supervisor.supervisor_command
        notes.append(f"{candidate.supervisor.type} supervises it." + (f" To stop it: {command}" if command else ""))
    return notes


def evidence_sections(candidate: Candidate, *, says_if_none: bool = True) -> list[Section]:
    evidence, none = candidate.evidence, ["none found"] if says_if_none else []
    sections = [
        Section("Reasons to kill", [fact.detail for fact in evidence.grounds] or none, "bad"),
        Section("Reasons to keep", [fact.detail for fact in evidence.vetoes] or none, "good"),
        Section("Also seen", [fact.detail for fact in evidence.observations]),
    ]
    return [section for section in sections if section.texts]


def particulars(candidate: Candidate) -> list[Section]:
    """Labelled facts, without those that are unknown or empty."""
    evidence, radius = candidate.evidence, candidate.blast_radius
    idle_s = (evidence.idle_minutes or 0) * 60
    idle = f", idle for {format_duration(idle_s)}" if idle_s >= 60 else ""
    deleted = " (deleted)" if evidence.cwd_deleted else ""
    sections = [
        Section("Most likely", [f"{likelihood(candidate)}, {candidate.confidence} confidence"]),
        Section("Age", [f"{age_text(candidate)}{idle}, {radius.cpu_pct:.0f}% CPU"]),
        Section("Risk", [f"{radius.risk_level}: {radius.summary}"]),
        Section("Container", [f"{its.label}, run by {its.engine}" if (its := candidate.container) else ""]),
        Section("Directory", [evidence.cwd + deleted if evidence.cwd else ""], is_code=True),
        Section("Command", [candidate.cmd_full], is_code=True),
        Section("Suggested", [candidate.suggested_action or ""]),
        Section("Recovery", [" ".join(candidate.reversibility.recovery_options)]),
        Section("Ports", [ports_text(evidence.ports) + ", in a network of its own" * evidence.ports_are_private]),
    ]
    return [section for section in sections if any(section.texts)]


def all_sections(candidate: Candidate) -> list[Section]:
    """What matters most comes first, where a small pane still shows it."""
    warned = [Section("Caution", notes, "warning")] if (notes := cautions(candidate)) else []
    return [*warned, *launcher_section(candidate), *evidence_sections(candidate), *particulars(candidate)]
