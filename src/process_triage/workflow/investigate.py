"""Finds the processes worth a diagnosis without being given a PID, and diagnoses them from one shared sample."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import asdict

from process_triage.context import Context, stamp
from process_triage.judge.plans import plan_from
from process_triage.judge.selection import names_match
from process_triage.judge.view import View
from process_triage.look import begin_look
from process_triage.model.introspection import SEVERITIES, Finding, InvestigateReply
from process_triage.options import Selection
from process_triage.workflow.introspect import DEEP_SAMPLE_S, Introspector

MOST_FINDINGS = 200


def investigate(
    context: Context, *, patterns: Sequence[str] = (), lines: int = 20, deep: bool = False
) -> InvestigateReply:
    """AI coding agents, or what the patterns match, and the families that a plan calls `useful_bad`; worst first."""
    selection = Selection(min_age_s=0)
    look = begin_look(context, selection)
    matched = _matching_pids(look.identify_everyone(), patterns)
    introspector = Introspector(look, matched[:MOST_FINDINGS], lines=lines, deep=deep)
    view = look.finish(DEEP_SAMPLE_S if deep else selection.wait_s, watches_busy=True)
    candidates = plan_from(view.snapshot, view.policy, selection, stamp("plan")).candidates
    rationales = {one.pid: one.action_rationale for one in candidates if one.classification == "useful_bad"}
    pids = list(dict.fromkeys([*rationales, *matched]))
    if len(pids) > MOST_FINDINGS:
        context.warn(f"Only {MOST_FINDINGS} of {len(pids)} processes were looked at. Narrow them with --patterns.")
    matched_as: Literal["pattern", "agent"] = "pattern" if patterns else "agent"
    findings = [
        Finding(
            **asdict(found),
            found_as=matched_as if found.pid in matched else "useful_bad",
            plan_rationale=rationales.get(found.pid),
        )
        for found in introspector.report(pids[:MOST_FINDINGS])
        if found.diagnosis.state != "gone"
    ]
    return InvestigateReply(
        **stamp("investigate"), findings=tuple(sorted(findings, key=_worst_first)), warnings=tuple(context.warnings)
    )


def _matching_pids(view: View, patterns: Sequence[str]) -> list[int]:
    others = (row for row in view.snapshot.processes if row.pid != view.snapshot.machine.observer_pid)
    programs = {row.pid: view.program(row.pid) for row in others if not row.is_kernel_thread and not row.is_zombie}
    if patterns:
        return [pid for pid, program in programs.items() if names_match(program.names, patterns)]
    agents = {pid: program.signature for pid, program in programs.items() if program.role == "agent"}
    # An agent's start script and the program that it starts are one agent, and the script's diagnosis covers both.
    return [pid for pid, signature in agents.items() if agents.get(view.table[pid].ppid) != signature]


def _worst_first(finding: Finding) -> tuple[int, int, int]:
    severity = SEVERITIES.index(finding.diagnosis.severity)
    if finding.plan_rationale:  # a runaway can look like honest work in one short sample
        severity = min(severity, SEVERITIES.index("medium"))
    return severity, -sum(filter(None, finding.error_signals.values())), finding.pid
