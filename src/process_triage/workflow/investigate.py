"""Diagnoses the whole host from one sample, and reports its coding agents and each cause of a stuck process."""

from collections.abc import Collection, Sequence
from typing import Literal

from msgspec.structs import asdict

from process_triage.context import Context, stamp
from process_triage.judge.plans import plan_from
from process_triage.judge.stuck import findings
from process_triage.judge.stuck.drafts import Draft, link_of
from process_triage.look import begin_look
from process_triage.model.introspection import SEVERITIES, Finding, InvestigateReply
from process_triage.options import Selection
from process_triage.workflow.introspect import DEEP_SAMPLE_S
from process_triage.workflow.introspector import Introspector

MOST_FINDINGS = 200
MOST_DIAGNOSED = 1000


def investigate(
    context: Context, *, patterns: Sequence[str] = (), lines: int = 20, deep: bool = False
) -> InvestigateReply:
    """AI coding agents, or what the patterns match, and whatever else is stuck or misbehaves; worst first."""
    selection = Selection(min_age_s=0)
    look = begin_look(context, selection)
    view = look.survey()
    matched = findings.matching(view, patterns) if patterns else findings.coding_agents(view)
    others = findings.by_need_of_a_diagnosis(view)
    introspector = Introspector(look, matched[:MOST_FINDINGS], others[:MOST_DIAGNOSED], lines=lines, deep=deep)
    view = look.finish(DEEP_SAMPLE_S if deep else selection.wait_s)
    candidates = plan_from(view.snapshot, view.policy, selection, stamp("plan")).candidates
    rationales = {one.pid: one.action_rationale for one in candidates if one.classification == "useful_bad"}
    wanted = list(dict.fromkeys([*rationales, *matched]))
    drafts = introspector.drafts([*wanted[:MOST_FINDINGS], *others[:MOST_DIAGNOSED]])
    grouped = findings.by_root_cause(drafts, set(wanted), kept_apart=() if patterns else matched)
    if len(wanted) > MOST_FINDINGS or len(grouped) > MOST_FINDINGS:
        context.warn(f"Only {MOST_FINDINGS} processes are reported on. Narrow them with --patterns.")
    if len(others) > MOST_DIAGNOSED:
        context.warn(f"Of {len(others)} processes, the {MOST_DIAGNOSED} likeliest to be stuck were diagnosed.")
    if hidden := sum(not view.can_see(pid) for pid in drafts if pid in view.snapshot.descriptors):
        context.warn(f"{hidden} of {len(drafts)} processes could be read only in part. Run pt as root to cover them.")
    found = [
        Finding(
            **asdict(introspector.report_on(draft)),
            found_as=_found_as(draft, matched, rationales, patterns),
            waiting_behind=tuple(map(link_of, behind)),
            plan_rationale=rationales.get(draft.pid),
        )
        for draft, behind in grouped[:MOST_FINDINGS]
    ]
    return InvestigateReply(
        **stamp("investigate"), findings=tuple(sorted(found, key=_worst_first)), warnings=tuple(context.warnings)
    )


def _found_as(
    draft: Draft, matched: Collection[int], listed: Collection[int], patterns: Sequence[str]
) -> Literal["agent", "pattern", "useful_bad", "stuck"]:
    if draft.pid in matched:
        return "pattern" if patterns else "agent"
    return "useful_bad" if draft.pid in listed else "stuck"


def _worst_first(finding: Finding) -> tuple[int, int, int, int]:
    severity = SEVERITIES.index(finding.diagnosis.severity)
    if finding.plan_rationale:  # a runaway can look like honest work in one short sample
        severity = min(severity, SEVERITIES.index("medium"))
    return severity, -len(finding.waiting_behind), -sum(filter(None, finding.error_signals.values())), finding.pid
