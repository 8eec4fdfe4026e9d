"""What `pt clean` and `pt kill` add to `apply`: finding the named families, and verifying in the same breath."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import asdict, replace

from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode
from process_triage.model.everyday import Cleaned
from process_triage.model.outcomes import Applied
from process_triage.model.settings import Selection
from process_triage.workflow.context import Context
from process_triage.workflow.explain import explain
from process_triage.workflow.locate import Subject, holders_of, topmost
from process_triage.workflow.plan import make_plan
from process_triage.workflow.verify import verify


class Named(NamedTuple):
    session_id: str  # its snapshot fixes their identities, however long a person takes to answer
    pids: tuple[int, ...]
    families: tuple[Candidate, ...]


def name_families(context: Context, subjects: Sequence[Subject], selection: Selection, session_id: str | None) -> Named:
    """A port stands for its listener's family."""
    pids = [subject.pid for subject in subjects if subject.pid]
    listeners = [pid for subject in subjects for pid in topmost([holder.pid for holder in holders_of(subject)])]
    session_id = session_id or str(make_plan(context, selection, named=(*pids, *listeners)).session_id)
    if listeners:
        pids += [family.pid for family in explain(context, pids=listeners, session_id=session_id).candidates]
    return Named(session_id, tuple(dict.fromkeys(pids)), explain(context, pids=pids, session_id=session_id).candidates)


def verified(context: Context, applied: Applied, settle_s: float) -> Cleaned:
    """The reply of `apply`, with that of `verify` if anything was done. A failed action wins over a refusal."""
    cleaned = Cleaned(**(asdict(applied) | {"command": "clean"}))
    was_interrupted = applied.error is not None and applied.error.code is ErrorCode.INTERRUPTED
    if applied.dry_run or was_interrupted or not applied.summary.successful or applied.session_id is None:
        return cleaned
    found = verify(context, applied.session_id, settle_s=settle_s)
    return replace(
        cleaned,
        error=found.error or applied.error,
        verification=found.verification,
        action_outcomes=found.action_outcomes,
        resource_summary=found.resource_summary,
    )
