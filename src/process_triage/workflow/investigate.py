"""Finds the processes worth a diagnosis without being given a PID, and introspects them in one shared sample."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import asdict

from process_triage.context import Context, stamp
from process_triage.host import procfs
from process_triage.judge.plans import plan_from
from process_triage.judge.programs import Program, catalog_of
from process_triage.judge.selection import names_match
from process_triage.look import observe
from process_triage.model.introspection import SEVERITIES, Finding, InvestigateReply
from process_triage.model.settings import Signature
from process_triage.model.snapshot import Process
from process_triage.options import Selection
from process_triage.workflow.introspect import introspect_all, read_programs, require_lines

MOST_FINDINGS = 200


def investigate(
    context: Context, *, patterns: Sequence[str] = (), lines: int = 20, deep: bool = False
) -> InvestigateReply:
    """AI coding agents, or what the patterns match, and the families that a plan calls `useful_bad`; worst first."""
    require_lines(lines)
    selection = Selection(min_age_s=0)
    snapshot, policy = observe(context, selection)
    candidates = plan_from(snapshot, policy, selection, stamp("plan")).candidates
    rationales = {one.pid: one.action_rationale for one in candidates if one.classification == "useful_bad"}
    matched = _matching_pids(policy.signatures, patterns)
    pids = [pid for pid in dict.fromkeys([*rationales, *matched]) if pid != snapshot.machine.observer_pid]
    if len(pids) > MOST_FINDINGS:
        context.warn(f"Only {MOST_FINDINGS} of {len(pids)} processes were looked at. Narrow them with --patterns.")
    matched_as: Literal["pattern", "agent"] = "pattern" if patterns else "agent"
    findings = [
        Finding(
            **asdict(found),
            found_as=matched_as if found.pid in matched else "useful_bad",
            plan_rationale=rationales.get(found.pid),
        )
        for found in introspect_all(pids[:MOST_FINDINGS], lines=lines, deep=deep)
        if found.diagnosis.state != "gone"
    ]
    return InvestigateReply(
        **stamp("investigate"), findings=tuple(sorted(findings, key=_worst_first)), warnings=tuple(context.warnings)
    )


def _matching_pids(signatures: tuple[Signature, ...], patterns: Sequence[str]) -> list[int]:
    table = procfs.read_table()
    running = [process for process in table.values() if not process.is_kernel_thread and not process.is_zombie]
    programs = read_programs(running, catalog_of(signatures))
    if patterns:
        return [pid for pid, program in programs.items() if names_match(program.names, patterns)]
    agents = {pid: program for pid, program in programs.items() if program.role == "agent"}
    return [pid for pid in agents if not _is_part_of_parent(table[pid], agents)]


def _is_part_of_parent(process: Process, agents: dict[int, Program]) -> bool:
    """A launcher and the program that it starts are one agent, and the launcher's diagnosis covers both."""
    return process.ppid in agents and agents[process.ppid].signature == agents[process.pid].signature


def _worst_first(finding: Finding) -> tuple[int, int, int]:
    severity = SEVERITIES.index(finding.diagnosis.severity)
    if finding.plan_rationale:  # a runaway can look like honest work in one short sample
        severity = min(severity, SEVERITIES.index("medium"))
    return severity, -sum(finding.error_signals.values()), finding.pid
