"""`pt why`: the verdict on a process, and its diagnosis."""

from process_triage.context import Context, stamp
from process_triage.model.combined_replies import Why
from process_triage.options import Selection
from process_triage.workflow.explain import explain
from process_triage.workflow.introspect import introspect_all
from process_triage.workflow.locate import Subject, holders_of, topmost

MOST_EXPLAINED = 5


def why(context: Context, subject: Subject, selection: Selection, *, lines: int = 50) -> Why:
    holders = holders_of(subject)
    pids = [subject.pid] if subject.pid else [holder.pid for holder in holders]
    pids = (topmost(pids) if subject.port else pids)[:MOST_EXPLAINED]
    explained = explain(context, pids=tuple(pids), selection=selection)
    found = introspect_all(pids, lines=lines, deep=selection.deep)
    return Why(
        **stamp("why", explained.session_id),
        warnings=explained.warnings,
        candidates=explained.candidates,
        candidate=explained.candidate,
        holders=tuple(holders),
        introspections=tuple(found),
        diagnosis=found[0].diagnosis,
    )
