"""Introspection as plain text. Everything here may quote a process, so every line is escaped."""

from collections.abc import Sequence

from process_triage.model.introspection import Finding, Introspection, IntrospectReply
from process_triage.model.units import format_size
from process_triage.render.text import printable


def introspection_text(found: Introspection | IntrospectReply, *, tail_lines: int = 10) -> str:
    """The diagnosis, then the facts behind it."""
    diagnosis = found.diagnosis
    lines = [f"Diagnosis: {diagnosis.state}", f"  {diagnosis.summary}"]
    lines += [f"  - {fact}" for fact in diagnosis.evidence]
    if vitals := found.snapshot:
        cpu = "?" if vitals.cpu_percent is None else f"{vitals.cpu_percent:.0f}%"
        lines += [
            "",
            f"Process: {vitals.status}, started {vitals.started_at}, CPU {cpu}, memory {format_size(vitals.rss_mb)}, "
            f"descriptors {_number(vitals.num_fds)}, connections {_number(vitals.num_connections)}",
        ]
    if errors := _errors(found):
        lines.append(f"Errors in the tail (in the last minute): {errors}")
    if found.snapshot and found.stdout_unavailable:
        lines += ["", f"No output to show. {found.stdout_unavailable}"]
    lines += _tail("Output", found.stdout_source, found.stdout_tail, tail_lines)
    lines += _tail("Error output", found.stderr_source, found.stderr_tail, tail_lines)
    for stack in found.stacks or ():
        lines += ["", f"Stack of PID {stack.pid}, thread {stack.thread}:", *(f"  {frame}" for frame in stack.frames)]
    if found.stacks_unavailable:
        lines += ["", f"No stack. {found.stacks_unavailable}"]
    if diagnosis.next_steps:
        lines += ["", "Next:", *(f"  {step}" for step in diagnosis.next_steps)]
    return _joined(lines)


def findings_text(findings: Sequence[Finding]) -> str:
    """A few lines for each finding, in the order given."""
    if not findings:
        return "Nothing found: no agent or matching process runs, and none misbehaves. Try --patterns NAME."
    lines = []
    for found in findings:
        diagnosis = found.diagnosis
        lines += [f"{found.pid}  {found.cmd_short or '?'}  {diagnosis.state}", f"  {diagnosis.summary}"]
        if found.plan_rationale:
            lines.append(f"  Plan: {found.plan_rationale}")
        if errors := _errors(found):
            lines.append(f"  Errors in the tail (in the last minute): {errors}")
        if diagnosis.severity != "none":
            lines += [f"  Next: {step}" for step in diagnosis.next_steps[:1]]
        lines.append("")
    return _joined([*lines, f"For the evidence: pt why {findings[0].pid}"])


def _errors(found: Introspection | IntrospectReply) -> str:
    rows = ((kind, count, found.error_signals.get(kind, 0)) for kind, count in found.error_counts.items())
    return ", ".join(f"{kind} {count} ({recent})" for kind, count, recent in rows if count or recent)


def _tail(title: str, source: str | None, tail: str | None, most_lines: int) -> list[str]:
    if not tail:
        return []
    return ["", f"{title}, from {source}:", *(f"  | {line.expandtabs(4)}" for line in tail.split("\n")[-most_lines:])]


def _number(value: int | None) -> str:
    return "?" if value is None else str(value)


def _joined(lines: list[str]) -> str:
    return "\n".join(map(printable, lines))
