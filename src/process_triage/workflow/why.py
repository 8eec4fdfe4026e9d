"""`pt why`: the judgement of a process and its diagnosis, from one sample."""

from contextlib import suppress

from process_triage.context import Context, stamp
from process_triage.host import HOST
from process_triage.look import begin_look, not_there
from process_triage.look.engines import warn_of_silent_engines
from process_triage.model.errors import TriageError
from process_triage.model.introspection import Holding, Why
from process_triage.options import Selection
from process_triage.workflow.explain import judge_each
from process_triage.workflow.introspect import SAMPLE_S
from process_triage.workflow.introspector import Introspector
from process_triage.workflow.locate import Subject, bearers_of, holders_of, topmost
from process_triage.workflow.pressure import shortages_through

MOST_EXPLAINED = 5


def why(context: Context, subject: Subject, selection: Selection, *, lines: int = 50) -> Why:
    holders = _holders(context, subject)
    pids = [subject.pid] if subject.pid else [holder.pid for holder in holders]
    pids = (topmost(pids) if subject.ports else pids)[:MOST_EXPLAINED]
    look = begin_look(context, selection, pids)
    introspector = Introspector(look, pids, lines=lines, deep=selection.deep)
    view = look.finish(max(selection.wait_s, SAMPLE_S))
    if absent := [pid for pid in pids if pid not in view.table]:
        raise not_there(absent[0], None)
    candidates = tuple({each.start_id: each for each in judge_each(view, pids).values()}.values())
    warn_of_silent_engines(context, view, pids)
    found = introspector.report(pids)
    return Why(
        **stamp("why"),
        warnings=tuple(context.warnings),
        candidates=candidates,
        candidate=candidates[0],
        holders=tuple(holders),
        introspections=tuple(found),
        diagnosis=found[0].diagnosis,
        running_out=shortages_through(view, {*pids, *(member.pid for each in candidates for member in each.members)}),
    )


def _holders(context: Context, subject: Subject) -> list[Holding]:
    """A word that could be either names a path if some process uses that, and else a container or a program."""
    if subject.name and subject.path and HOST.kind_at(subject.path) != "missing":
        with suppress(TriageError):
            return holders_of(context, subject)
    return (bearers_of(context, subject.name) if subject.name else []) or holders_of(context, subject)
