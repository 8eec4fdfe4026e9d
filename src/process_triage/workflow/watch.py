"""`pt watch`: in each round, plan, tell what changed, and kill what two plans in a row marked kill."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from process_triage.context import Context, open_context, stamp, this_moment
from process_triage.interruption import Interrupted
from process_triage.look import observe
from process_triage.model.candidate import target_of
from process_triage.model.errors import ErrorCode, ExitCode, Problem, TriageError
from process_triage.model.outcomes import Applied, ApplyRequest
from process_triage.model.pressure import ResourceUse
from process_triage.model.replies import Plan
from process_triage.model.units import format_size
from process_triage.model.watch import Change, SeenCandidate, Tally, WatchMemory, WatchRound
from process_triage.options import Given, Limits, Selection, laid_over, limits_for_call
from process_triage.render.metrics import metrics_text
from process_triage.render.text import blind_spots
from process_triage.store import watch_files
from process_triage.workflow.apply import apply
from process_triage.workflow.plan import plan_of
from process_triage.workflow.pressure import resources_of

# A refusal is free, and may lift. A failure can cost budget and a stored session, so it is not tried again.
FAILED = "failed"


class WatchRequest(Struct, frozen=True):
    config_path: str | None
    given: Given
    applies: bool
    metrics_path: str | None

    def settings(self, context: Context) -> tuple[Selection, Limits | None]:
        limits = limits_for_call(context.config.limits, self.given) if self.applies else None
        return laid_over(context.config.selection, self.given), limits


class _Round(NamedTuple):
    reply: WatchRound
    memory: WatchMemory  # for the next one
    resources: Sequence[ResourceUse] = ()  # read only for the metrics


def keep_watching(request: WatchRequest, interval_s: float) -> Iterator[WatchRound]:
    """The first round, then each that has news. It ends only if the first fails, or by raising Interrupted."""
    memory, last = WatchMemory(), None
    while True:
        try:
            # Opened afresh, so that a protection added to the config holds at once.
            with open_context(request.config_path) as context:
                reply, memory, resources = _round(
                    context, *request.settings(context), memory, with_resources=bool(request.metrics_path)
                )
        except TriageError as failure:
            reply, resources = _failed_round(failure.problem, memory.kills_total), ()
        round_ = _publish(reply, resources, request.metrics_path)
        if last is None:
            # Blind spots are said once, or a watch that sees only its own container would be silent for ever.
            yield replace(round_, warnings=(*round_.warnings, *(blind_spots(round_.summary) if round_.summary else ())))
            if round_.error:  # a bad set-up, and whoever started it is still looking
                return
        elif (news := _without_repeats(round_, last)).changes or news.error or news.warnings:
            yield news
        if round_.error and round_.error.code is ErrorCode.INTERRUPTED:
            raise Interrupted
        last = round_
        time.sleep(interval_s)


def watch_once(request: WatchRequest) -> WatchRound:
    """A round whose predecessor is the last such call with the same selection."""
    try:
        with open_context(request.config_path) as context:
            reply, _, resources = _remembered_round(context, request)
    except TriageError as failure:
        reply, resources = _failed_round(failure.problem, kills_total=None), ()
    return _publish(reply, resources, request.metrics_path)


def _without_repeats(round_: WatchRound, last: WatchRound) -> WatchRound:
    is_repeat = round_.error and last.error and round_.error.message == last.error.message
    warnings = tuple(warning for warning in round_.warnings if warning not in last.warnings)
    return replace(round_, warnings=warnings, error=None if is_repeat else round_.error)


def _round(
    context: Context, selection: Selection, limits: Limits | None, memory: WatchMemory, *, with_resources: bool
) -> _Round:
    """With `limits` None it only looks."""
    snapshot, policy = observe(context, selection)
    plan = plan_of(context, snapshot, policy, selection, "never")
    resources = resources_of(snapshot) if with_resources else ()
    marks = {
        each.start_id: SeenCandidate(target_of(each), each.classification, each.recommended_action)
        for each in plan.candidates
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
    return _Round(round_, WatchMemory(marks, kills_total), resources)


def _remembered_round(context: Context, request: WatchRequest) -> _Round:
    selection, limits = request.settings(context)
    done = _round(
        context, selection, limits, watch_files.load_memory(selection), with_resources=bool(request.metrics_path)
    )
    try:
        watch_files.save_memory(selection, done.memory, context.config.retention_days)
    except TriageError as failure:
        reply = done.reply
        if request.applies:
            return done._replace(reply=replace(reply, error=reply.error or failure.problem))
        warning = f"The next run will not know of this one. {failure}"
        return done._replace(reply=replace(reply, warnings=(*reply.warnings, warning)))
    return done


def _failed_round(error: Problem, kills_total: int | None) -> WatchRound:
    return WatchRound(
        **stamp("watch"),
        changes=(),
        summary=None,
        tallies=(),
        kills_total=kills_total,
        budget_left=None,
        error=error,
    )


def _publish(round_: WatchRound, resources: Sequence[ResourceUse], metrics_path: str | None) -> WatchRound:
    """Writes the metrics. Failing to becomes the round's error, so that its changes are still logged."""
    try:
        if metrics_path:
            watch_files.write_metrics(metrics_path, metrics_text(round_, time.time(), resources))
    except TriageError as failure:
        return replace(round_, error=round_.error or failure.problem)
    return round_


def _is_kill(mark: SeenCandidate | None) -> bool:
    return mark is not None and mark.recommended_action == "kill"


def _differences(before: Mapping[str, SeenCandidate], plan: Plan) -> Iterator[Change]:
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
        if failure.session_id and "resume_command" not in failure.problem.details:  # that needs the session
            with suppress(TriageError):
                watch_files.discard_unless_acted(context.store, failure.session_id)
        raise
    if applied.session_id and watch_files.discard_unless_acted(context.store, applied.session_id):
        error = applied.error
        if error and error.code is ErrorCode.INTERRUPTED:
            error = replace(error, recovery_action="Nothing had been signalled.")
        return replace(applied, session_id=None, error=error)
    return applied


def _outcomes(applied: Applied, marks: dict[str, SeenCandidate]) -> Iterator[Change]:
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
