"""`diff`: what became of a session's candidates. Families are paired by identity, never by PID."""

from msgspec.structs import replace

from process_triage.context import Context, stamp
from process_triage.judge.plans import plan_from
from process_triage.look import observe
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.replies import Diff, Difference, DiffSummary, Plan
from process_triage.model.units import format_size
from process_triage.options import Selection

# Proportional memory moves whenever another process maps the same pages, so only a large move is a change.
NOTABLE_MB, NOTABLE_RATIO = 20.0, 1.25


def diff(context: Context, base_id: str, compare_id: str | None = None) -> Diff:
    """Without `compare_id`, against a fresh look under the base's selection. Stores no session and no plan."""
    base = _plan_of(context, base_id, replace(context.config.selection, min_age_s=0))
    if compare_id is None:
        snapshot, policy = observe(context, base.selection)
        compared = plan_from(snapshot, policy, base.selection, stamp("plan"))
    else:
        compared = _plan_of(context, compare_id, base.selection)
        snapshot = context.store.sessions.snapshot(compare_id)
        policy = context.policy(compared.selection)
        if _filters(compared.selection) != _filters(base.selection):
            context.warn("The two plans have different selections, so a family may only seem new or resolved.")
    before = {each.start_id: each for each in base.candidates}
    after = {each.start_id: each for each in compared.candidates}
    # A family that was only outranked, under a cap or for a goal, is not resolved.
    if (uncapped := replace(compared.selection, max_candidates=None, goal=None)) != compared.selection:
        everyone = plan_from(snapshot, policy, uncapped, stamp("plan")).candidates
        after |= {each.start_id: each for each in everyone if each.start_id in before and each.start_id not in after}
    changes = {key: _differences(before[key], each) for key, each in after.items() if key in before}
    new = tuple(each for key, each in after.items() if key not in before)
    resolved = tuple(each for key, each in before.items() if key not in after)
    changed = tuple(after[key] for key, found in changes.items() if found)
    persisting = tuple(after[key] for key, found in changes.items() if not found)
    return Diff(
        **stamp("diff", base_id),
        warnings=tuple(context.warnings),
        base_session_id=base_id,
        compare_session_id=compare_id,
        summary=DiffSummary(len(new), len(resolved), len(changed), len(persisting)),
        new=new,
        resolved=resolved,
        changed=changed,
        persisting=persisting,
        changes=tuple(change for found in changes.values() for change in found),
    )


def _plan_of(context: Context, session_id: str, selection: Selection) -> Plan:
    """A snapshot is judged without storing the plan: a session's first stored plan bounds what `apply` can reach."""
    stored, policy = context.store.sessions, context.policy(selection)
    return stored.plan(session_id) or plan_from(
        stored.snapshot(session_id), policy, selection, stamp("plan", session_id)
    )


def _filters(selection: Selection) -> Selection:
    return replace(selection, sample_s=None, deep=False)


def _differences(before: Candidate, after: Candidate) -> list[Difference]:
    then, now = _traits(before), _traits(after)
    changed = {field: (then[field], now[field]) for field in then if then[field] != now[field]}
    then_mb, now_mb = before.blast_radius.memory_mb, after.blast_radius.memory_mb
    if then_mb is not None and now_mb is not None:
        low_mb, high_mb = sorted((then_mb, now_mb))
        if high_mb > max(low_mb + NOTABLE_MB, low_mb * NOTABLE_RATIO):
            changed["blast_radius.memory_mb"] = (format_size(then_mb), format_size(now_mb))
    return [Difference(target_of(after), field, *values) for field, values in changed.items()]


def _traits(candidate: Candidate) -> dict[str, str]:
    return {
        "recommended_action": candidate.recommended_action,
        "classification": candidate.classification,
        "protected": candidate.protected or "no",
        "blast_radius.risk_level": candidate.blast_radius.risk_level,
        "evidence.ports": ",".join(map(str, candidate.evidence.ports)) or "none",
    }
