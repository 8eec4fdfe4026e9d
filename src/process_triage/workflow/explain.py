"""`explain`: the judgement of any process, healthy or young."""

from collections.abc import Sequence

from process_triage.context import Context, stamp
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.view import View
from process_triage.look import not_there, observe
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.replies import Explanation
from process_triage.model.snapshot import Snapshot, pid_of
from process_triage.options import Selection


def _identity_mismatch(expected: str, actual: str, session_id: str | None) -> TriageError:
    return TriageError(
        ErrorCode.IDENTITY_MISMATCH,
        f"PID {pid_of(expected)} is no longer the process that was named.",
        "Make a new plan.",
        session_id=session_id,
        expected_start_id=expected,
        actual_start_id=actual,
    )


def explain(
    context: Context,
    *,
    pids: Sequence[int] = (),
    start_ids: Sequence[str] = (),
    session_id: str | None = None,
    selection: Selection | None = None,
) -> Explanation:
    """A member of a candidate's family is explained by that family."""
    expected = {pid_of(start_id): start_id for start_id in start_ids}
    wanted = list(dict.fromkeys((*pids, *expected)))
    if not wanted:
        raise bad_argument("Nothing to explain.", "Name a process with --pid, --pids or --target.")
    selection = selection or context.config.selection
    known: dict[int, Candidate] = {}
    if session_id is not None:
        plan, snapshot = context.store.sessions.plan(session_id), context.store.sessions.snapshot(session_id)
        selection = plan.selection if plan else selection
        known = {member.pid: each for each in (plan.candidates if plan else ()) for member in each.members}
        policy = context.policy(selection)
    else:
        snapshot, policy = observe(context, selection, named=wanted)
    view = View(snapshot, policy)
    for pid in wanted:
        if pid not in view.table:
            raise not_there(pid, session_id)
        if expected.get(pid, view.start_id(pid)) != view.start_id(pid):
            raise _identity_mismatch(expected[pid], view.start_id(pid), session_id)
    unplanned = [pid for pid in wanted if pid not in known]
    known |= judge_each(view, unplanned)
    if session_id and (unread := [pid for pid in unplanned if not _was_examined(snapshot, pid)]):
        known |= _judge_as_they_are_now(context, selection, view, unread)
    candidates = tuple({known[pid].start_id: known[pid] for pid in wanted}.values())
    return Explanation(
        **stamp("explain", session_id), candidates=candidates, candidate=candidates[0], warnings=tuple(context.warnings)
    )


def _was_examined(snapshot: Snapshot, pid: int) -> bool:
    return pid in snapshot.details and snapshot.details[pid].waits is not None


def judge_each(view: View, pids: Sequence[int]) -> dict[int, Candidate]:
    if not pids:
        return {}
    judgement = Judgement(view)
    return {pid: candidate_of(judgement.listed_by_member.get(pid) or judgement.assess_named(pid)) for pid in pids}


def _judge_as_they_are_now(context: Context, selection: Selection, then: View, pids: list[int]) -> dict[int, Candidate]:
    """A snapshot holds only the table row of a process that raised no suspicion."""
    now = View(*observe(context, selection, named=pids))
    same = [pid for pid in pids if pid in now.table and now.start_id(pid) == then.start_id(pid)]
    for pid in pids:
        source = "a new scan" if pid in same else "its row in the process table, as it has ended"
        context.warn(f"The session did not examine PID {pid}; this comes from {source}.")
    return judge_each(now, same)
