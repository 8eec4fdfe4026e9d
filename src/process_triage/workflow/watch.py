"""One round of `pt watch`: plan, tell what changed, and kill what two plans in a row marked kill."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec.structs import replace

from process_triage.context import Context, stamp, this_moment
from process_triage.model.candidate import target_of
from process_triage.model.errors import ErrorCode, ExitCode, Problem, TriageError
from process_triage.model.outcomes import Applied, ApplyRequest
from process_triage.model.replies import Plan
from process_triage.model.units import format_size
from process_triage.model.watch import Change, Mark, Tally, WatchMemory, WatchRound
from process_triage.options import Limits, Selection
from process_triage.render.metrics import metrics_text
from process_triage.store import watch_state
from process_triage.workflow.apply import apply
from process_triage.workflow.plan import make_plan

# A refusal is free, and may lift. A failure can cost budget and a stored session, so it is not tried again.
FAILED = "failed"


def watch_round(
    context: Context, selection: Selection, limits: Limits | None, memory: WatchMemory
) -> tuple[WatchRound, WatchMemory]:
    """With `limits` None it only looks. Hand the memory that it returns to the next round."""
    plan = make_plan(context, selection, save="never")
    marks = {
        each.start_id: Mark(target_of(each), each.classification, each.recommended_action) for each in plan.candidates
    }
    changes = list(_differences(memory.marks, plan))
    confirmed = [key for key in marks if _is_kill(marks[key]) and _is_kill(memory.marks.get(key))]
    marks |= {key: memory.marks[key] for key in confirmed}
    due = frozenset(key for key in confirmed if marks[key].obstacle != FAILED)
    session_id = error = None
    if limits is not None and due:
        try:
            applied = _kill(context, selection, limits, due)
        except TriageError as failure:
            error = failure.problem
        else:
            changes += _outcomes(applied, marks)
            session_id = applied.session_id
            error = None if applied.error and applied.exit_code == ExitCode.ERR_BLOCKED else applied.error
    kills_total = memory.kills_total + sum(change.change == "killed" for change in changes)
    tallies = Counter((each.classification, each.recommended_action) for each in plan.candidates)
    round_ = WatchRound(
        **stamp("watch", session_id),
        changes=tuple(changes),
        summary=plan.summary,
        tallies=tuple(Tally(*kind, families) for kind, families in tallies.items()),
        kills_total=kills_total,
        budget_left=_budget_left(context),
        warnings=tuple(context.warnings),
        error=error,
    )
    return round_, WatchMemory(marks, kills_total)


def watch_once(context: Context, selection: Selection, limits: Limits | None) -> WatchRound:
    """A round whose predecessor is the last such call with the same selection."""
    round_, memory = watch_round(context, selection, limits, watch_state.load_memory(selection))
    try:
        watch_state.save_memory(selection, memory, context.config.retention_days)
    except TriageError as failure:
        if limits is not None:
            return replace(round_, error=round_.error or failure.problem)
        return replace(round_, warnings=(*round_.warnings, f"The next run will not know of this one. {failure}"))
    return round_


def failed_round(error: Problem, kills_total: int | None) -> WatchRound:
    return WatchRound(
        **stamp("watch"),
        changes=(),
        summary=None,
        tallies=(),
        kills_total=kills_total,
        budget_left=None,
        error=error,
    )


def publish(round_: WatchRound, metrics_path: str | None) -> WatchRound:
    """Writes the metrics. Failing to becomes the round's error, so that its changes are still logged."""
    try:
        if metrics_path:
            watch_state.write_metrics(metrics_path, metrics_text(round_, time.time()))
    except TriageError as failure:
        return replace(round_, error=round_.error or failure.problem)
    return round_


def was_interrupted(round_: WatchRound) -> bool:
    return round_.error is not None and round_.error.code is ErrorCode.INTERRUPTED


def _is_kill(mark: Mark | None) -> bool:
    return mark is not None and mark.recommended_action == "kill"


def _differences(before: Mapping[str, Mark], plan: Plan) -> Iterator[Change]:
    for each in plan.candidates:
        mark = before.get(each.start_id)
        if mark is None:
            yield Change("new", target_of(each), each.recommended_action, each.reason)
        elif (mark.classification, mark.recommended_action) != (each.classification, each.recommended_action):
            detail = f"was {mark.recommended_action}; {each.reason}"
            yield Change("changed", target_of(each), each.recommended_action, detail)
    present = {each.start_id for each in plan.candidates}
    for start_id, mark in before.items():
        if start_id not in present:
            yield Change("resolved", mark.target, mark.recommended_action, "no longer a candidate")


def _kill(context: Context, selection: Selection, limits: Limits, due: frozenset[str]) -> Applied:
    """Keeps the session only if an action began in it, or a lasting refusal would fill the disk."""
    request = ApplyRequest(selection=selection, recommended=True, only_start_ids=due, limits=limits)
    try:
        applied = apply(context, request)
    except TriageError as failure:
        if failure.session_id:
            with suppress(TriageError):
                watch_state.discard_unless_acted(context.store, failure.session_id)
        raise
    if applied.session_id and watch_state.discard_unless_acted(context.store, applied.session_id):
        error = applied.error
        if error and error.code is ErrorCode.INTERRUPTED:
            error = replace(error, recovery_action="Nothing had been signalled.")
        return replace(applied, session_id=None, error=error)
    return applied


def _outcomes(applied: Applied, marks: dict[str, Mark]) -> Iterator[Change]:
    """Updates the marks too, so that nothing is logged twice."""
    for result in applied.results:
        start_id, reason = result.target.start_id, result.error.message if result.error else ""
        if result.outcome == "success":
            del marks[start_id]
            yield Change("killed", result.target, "kill", f"freed {format_size(result.verification.memory_freed_mb)}")
        elif result.outcome == "failed":
            marks[start_id] = replace(marks[start_id], obstacle=FAILED)
            yield Change("failed", result.target, "kill", reason)
        elif result.gate and result.gate != marks[start_id].obstacle:
            marks[start_id] = replace(marks[start_id], obstacle=result.gate)
            yield Change("refused", result.target, "kill", f"{result.gate}: {reason}")


def _budget_left(context: Context) -> float | None:
    try:
        return round(context.store.ledger.balance(this_moment()), 6)
    except TriageError:
        return None
