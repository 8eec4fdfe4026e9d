"""`apply` and its resumption. Calling either is the consent: front ends ask for it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from process_triage.context import Context, stamp
from process_triage.interruption import Interrupted, deferred_interruption
from process_triage.judge.plans import planned_actions
from process_triage.model.candidate import target_of
from process_triage.model.errors import ErrorCode, Problem, TriageError, bad_argument, problem
from process_triage.model.outcomes import Applied, Consent, Order, Result
from process_triage.model.replies import Event
from process_triage.options import Selection
from process_triage.store import locks
from process_triage.store.journal import Entry, Run
from process_triage.workflow.clearance import clear, look_again
from process_triage.workflow.execution import Report, execute
from process_triage.workflow.narrowing import narrow_plan
from process_triage.workflow.orders import ApplyRequest as ApplyRequest
from process_triage.workflow.orders import orders_for
from process_triage.workflow.plan import make_plan, plan_session
from process_triage.workflow.results import applied, untouched

OnEvent = Callable[[Event], None] | None


def apply(context: Context, request: ApplyRequest, on_event: OnEvent = None) -> Applied:
    named = request.named
    if not request.recommended and not named:
        raise bad_argument("No targets.", "Pass --recommended, --pids or --targets.")
    selection = request.selection or context.config.selection
    with ExitStack() as held:
        if request.session_id is not None:  # an empty one, from a script's unset variable, must not plan afresh
            context.store.sessions.require(request.session_id)
        if not request.dry_run:
            held.enter_context(locks.sole_apply(context.store.folder))
        if request.session_id:
            plan = plan_session(context, request.session_id, selection)
        else:
            plan = make_plan(context, selection, named=named)
        session_id = plan.session_id or ""
        has_new_goal = request.narrow is not None and request.narrow.goal is not None
        if request.narrow and request.recommended and has_new_goal:
            plan = narrow_plan(context, plan, request.narrow)
        if plan.error and request.recommended and (has_new_goal or not request.session_id):  # out of the goal's reach
            return applied(context, session_id, (), would_do=() if request.dry_run else None, error=plan.error)
        held.enter_context(locks.running_on(context.store.sessions.folder(session_id)))
        orders, absent = orders_for(context, request, plan, session_id)
        include_root = plan.selection.include_root if request.include_root is None else request.include_root
        terms = Consent(request.limits or context.config.limits, include_root, request.confirmed_at_terminal)
        if request.dry_run:
            return _rehearse(context, session_id, orders, terms, plan.selection, absent)
        if not orders:
            return applied(context, session_id, absent)
        with deferred_interruption() as check:
            run = context.store.journal.open_run(session_id, terms, orders)
            return _Runs(context, session_id, plan.selection, on_event, check).finish([run], absent, is_resumed=False)


def resume(context: Context, session_id: str, on_event: OnEvent = None) -> Applied:
    """Finishes the session's interrupted runs, under their own consent and limits."""
    store = context.store
    plan = store.sessions.plan(session_id)
    with (
        locks.sole_apply(store.folder),
        locks.running_on(store.sessions.folder(session_id)),
        deferred_interruption() as check,
    ):
        unfinished = [run for run in store.journal.runs(session_id) if run.finished_at is None]
        if plan is None or not unfinished:
            context.warn("This session has no interrupted run, so there was nothing to resume.")
            return applied(context, session_id, ())
        return _Runs(context, session_id, plan.selection, on_event, check).finish(unfinished, (), is_resumed=True)


def was_applied(context: Context, session_id: str) -> bool:
    """Whether any run got as far as the journal."""
    return bool(context.store.journal.runs(session_id))


def _paid_for(context: Context, session_id: str) -> set[str]:
    entries = context.store.journal.session_entries(session_id)
    return {entry.order.candidate.start_id for entry in entries if entry.state == "begun" and entry.charge}


def _rehearse(
    context: Context, session_id: str, orders: list[Order], terms: Consent, selection: Selection, absent: list[Result]
) -> Applied:
    if not orders:
        return applied(context, session_id, absent, would_do=())
    entries = [Entry(index, order, "pending", (), None, 0.0, None, None) for index, order in enumerate(orders)]
    view = look_again(context, entries, selection)
    cleared = clear(context, view, entries, terms, is_resumed=False, paid_for=_paid_for(context, session_id))
    action = orders[0].action
    results = [
        result
        or untouched(
            target_of(entry.order.candidate), action, warnings=(*verdict.warnings, f"Dry run: would {action}.")
        )
        for entry, verdict, result in cleared
    ]
    passed = [each.entry.order.candidate for each in cleared if each.result is None]
    return applied(context, session_id, [*results, *absent], would_do=planned_actions(passed, action))


class _Runs:
    def __init__(
        self, context: Context, session_id: str, selection: Selection, on_event: OnEvent, check: Callable[[], None]
    ) -> None:
        self._context, self._session_id, self._selection = context, session_id, selection
        self._on_event, self._check_interruption = on_event, check
        self._journal = context.store.journal

    def finish(self, runs: Sequence[Run], absent: Sequence[Result], *, is_resumed: bool) -> Applied:
        error = None
        try:
            self._context.store.sessions.save_verified(self._session_id, None)  # it no longer tells the whole story
            for run in runs:
                self._finish_one(run, is_resumed, self._report)
        except Interrupted as interruption:
            self._report("apply_interrupted", signal=str(interruption))
            error = self._interrupted_by(str(interruption))
        except TriageError as failure:
            failure.session_id = self._session_id
            raise
        results = [entry.result for run in runs for entry in self._journal.entries(run.id) if entry.result]
        return applied(self._context, self._session_id, [*results, *absent], error=error)

    def _finish_one(self, run: Run, is_resumed: bool, report: Report) -> None:
        context, entries = self._context, self._journal.entries(run.id)
        left = [entry for entry in entries if entry.state != "done"]
        report("apply_resumed" if is_resumed else "apply_started", targets=len(left))
        if left:
            view = look_again(context, left, self._selection)
            self._check_interruption()
            paid_for = _paid_for(context, self._session_id)
            cleared = clear(context, view, entries, run.terms, is_resumed=is_resumed, paid_for=paid_for)
            settled = [(each.entry.id, each.result) for each in cleared if each.result]
            with context.store.database.transaction():
                for entry_id, result in settled:
                    self._journal.finish(entry_id, result, None)
            for _, result in settled:
                report(
                    "action_finished",
                    pid=result.target.pid,
                    action=result.action,
                    outcome=result.outcome,
                    gate=result.gate,
                )
            if going_ahead := [each for each in cleared if each.result is None]:
                execute(context, view, going_ahead, run.terms, report, self._check_interruption)
        self._journal.finish_run(run.id)
        report("apply_finished")

    def _report(self, name: str, **details: object) -> None:
        """The event log is for watching. The journal is the record, so trouble with the log stops nothing."""
        try:
            event = self._context.log(self._session_id, name, **details)
        except TriageError as error:
            self._context.warn(f"The event log is incomplete. {error}")
            event = Event(**stamp("tail", self._session_id), event=name, details=details)
        if self._on_event:
            self._on_event(event)

    def _interrupted_by(self, signal_name: str) -> Problem:
        remedy = f"Finish it: pt agent apply --session {self._session_id} --resume"
        return problem(ErrorCode.INTERRUPTED, f"Interrupted by {signal_name}.", remedy)
