"""What differs between two judgements of the same family."""

from process_triage.model.candidate import Candidate, target_of
from process_triage.model.replies import Difference
from process_triage.model.units import format_size

# Proportional memory moves whenever another process maps the same pages, so only a large move is a change.
NOTABLE_MB, NOTABLE_RATIO = 20.0, 1.25


def differences(before: Candidate, after: Candidate) -> list[Difference]:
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
