"""The one path to a signal. Read `_Run.carry_out` from top to bottom. Calling `apply` or `resume` is the consent.

The journal is written before each step, so that a run which is killed at any point can be resumed.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from process_triage.context import Context, stamp, this_moment
from process_triage.host import HOST
from process_triage.interruption import Interrupted, deferred_interruption
from process_triage.judge.plans import planned_actions
from process_triage.judge.view import View
from process_triage.look import observe
from process_triage.model.candidate import target_of
from process_triage.model.errors import ErrorCode, Problem, TriageError, problem
from process_triage.model.outcomes import Applied, ApplyRequest, Consent, Order, Result
from process_triage.model.replies import Event, Plan, dry_run_note
from process_triage.options import Selection
from process_triage.store.journal import Entry, RunRecord
from process_triage.workflow.apply.actions import PERFORM
from process_triage.workflow.apply.cut_short import with_account
from process_triage.workflow.apply.gating import pass_gates
from process_triage.workflow.apply.jobs import Job, Signaller
from process_triage.workflow.apply.results import applied, untouched
from process_triage.workflow.apply.targets import orders_for
from process_triage.workflow.own_command import resume_command

SHORTEST_SAMPLE_S = 0.2  # whatever the plan used: with no sample, work in progress would not show

OnEvent = Callable[[Event], None] | None


def apply(context: Context, plan: Plan, request: ApplyRequest, on_event: OnEvent = None) -> Applied:
    """The caller holds the lock that keeps other runs out."""
    session_id = str(plan.session_id)
    orders, passed_over = orders_for(context, request, plan)
    include_root = request.includes_root(plan.selection)
    limits = request.limits or context.config.limits
    consent = Consent(limits, include_root, request.confirmed_at_terminal, request.asked_beforehand, request.skips_term)
    if not orders:
        return applied(context, session_id, passed_over, would_do=() if request.dry_run else None)
    if request.dry_run:
        return _rehearse(context, plan, orders, consent, passed_over)
    with deferred_interruption() as check:
        record = context.store.journal.open_run(session_id, consent, orders)
        return _Run(context, plan, on_event, check).finish([record], passed_over, is_resumed=False)


def resume(context: Context, plan: Plan, unfinished: Sequence[RunRecord], on_event: OnEvent = None) -> Applied:
    """Finishes interrupted runs, each under its own consent and limits."""
    with deferred_interruption() as check:
        return _Run(context, plan, on_event, check).finish(unfinished, (), is_resumed=True)


class _Run:
    def __init__(self, context: Context, plan: Plan, on_event: OnEvent, check_interruption: Callable[[], None]) -> None:
        self._context, self._store, self._journal = context, context.store, context.store.journal
        self._plan, self._session_id = plan, str(plan.session_id)
        self._on_event, self._check_interruption = on_event, check_interruption
        self._jobs: list[Job] = []

    def carry_out(self, record: RunRecord, entries: Sequence[Entry], *, is_resumed: bool) -> None:
        # 1. Scan again: the plan may be old, and the gates judge what is there now.
        view = _look_again(self._context, [entry for entry in entries if entry.state != "done"], self._plan.selection)
        self._check_interruption()

        # 2. Each target passes the gates and becomes a job, or gets its result here.
        jobs, settled = pass_gates(
            self._context, self._session_id, view, entries, record.consent, is_resumed=is_resumed
        )
        self._jobs += jobs
        with self._store.database.transaction():
            for entry_id, result in settled.items():
                self._journal.finish(entry_id, result, None)
        for result in settled.values():
            self._report_result(result, gate=result.gate)
        if not jobs:
            return

        # 3. Charge the risk budget and record who will be signalled: both, or neither.
        begun_s, action = HOST.precise_uptime_s(), jobs[0].order.action  # a run has one action
        with self._store.database.transaction():
            for job in jobs:
                if job.charge:
                    self._store.ledger.charge(job.charge, this_moment())
                self._journal.begin(job.entry, job.members, job.charge, begun_s)
        for job in jobs:
            self._report("action_started", pid=job.order.candidate.pid, action=action, members=len(job.members))

        # 4. Act on all jobs side by side, and record each result as it comes.
        signaller = Signaller(view, jobs, record.consent, self._journal, self._report, self._check_interruption)
        for job in PERFORM[action](signaller, jobs):
            result = job.result(HOST.precise_uptime_s() - begun_s)
            self._journal.finish(job.entry.id, result, HOST.precise_uptime_s())
            self._report_result(result)

    def finish(self, records: Sequence[RunRecord], passed_over: Sequence[Result], *, is_resumed: bool) -> Applied:
        """`carry_out` for each, and a reply even when a signal to pt cuts that short."""
        try:
            error = self._carry_out_all(records, is_resumed=is_resumed)
            results = [entry.result for record in records for entry in self._journal.entries(record.id) if entry.result]
        except TriageError as failure:
            raise with_account(self._context, self._session_id, failure, self._jobs) from failure
        return applied(self._context, self._session_id, [*results, *passed_over], error=error)

    def _carry_out_all(self, records: Sequence[RunRecord], *, is_resumed: bool) -> Problem | None:
        try:
            self._store.sessions.save_verified(self._session_id, None)  # it no longer tells the whole story
            for record in records:
                entries = self._journal.entries(record.id)
                left = sum(entry.state != "done" for entry in entries)
                self._report("apply_resumed" if is_resumed else "apply_started", targets=left)
                if left:
                    self.carry_out(record, entries, is_resumed=is_resumed)
                self._journal.finish_run(record.id)
                self._report("apply_finished")
        except Interrupted as interruption:
            self._report("apply_interrupted", signal=str(interruption))
            remedy = f"Finish it: {resume_command(self._context.config_path, self._session_id)}"
            return problem(ErrorCode.INTERRUPTED, f"Interrupted by {interruption}.", remedy)
        return None

    def _report_result(self, result: Result, **details: object) -> None:
        self._report("action_finished", pid=result.target.pid, action=result.action, outcome=result.outcome, **details)

    def _report(self, name: str, **details: object) -> None:
        """The event log is for watching. The journal is the record, so trouble with the log stops nothing."""
        try:
            event = self._context.log(self._session_id, name, **details)
        except TriageError as error:
            self._context.warn(f"The event log is incomplete. {error}")
            event = Event(**stamp("tail", self._session_id), event=name, details=details)
        if self._on_event:
            self._on_event(event)


def _look_again(context: Context, entries: Sequence[Entry], selection: Selection) -> View:
    members = {member.pid for entry in entries for member in (*entry.order.candidate.members, *entry.members)}
    return View(*observe(context, _for_the_gates(selection), named=members, needs_state=True))


def _for_the_gates(selection: Selection) -> Selection:
    # With root's protection lifted here, the gate for it decides, and not the judgement that comes after.
    return replace(selection, include_root=True, sample_s=max(selection.wait_s, SHORTEST_SAMPLE_S), goal=None)


def _rehearse(
    context: Context, plan: Plan, orders: list[Order], consent: Consent, passed_over: list[Result]
) -> Applied:
    """Steps 1 and 2, with nothing recorded. A scan that this same command has just made need not be repeated."""
    session_id, action = str(plan.session_id), orders[0].action
    entries = [Entry(index, order) for index, order in enumerate(orders)]
    sessions = context.store.sessions
    if sessions.require(session_id).created_at >= context.opened_at and plan.selection.wait_s >= SHORTEST_SAMPLE_S:
        view = View(sessions.snapshot(session_id), context.policy(_for_the_gates(plan.selection)))
    else:
        view = _look_again(context, entries, plan.selection)
    jobs, results = pass_gates(context, session_id, view, entries, consent, is_resumed=False)
    for job in jobs:
        notes = (*job.warnings, dry_run_note(action))
        results[job.entry.id] = untouched(target_of(job.order.candidate), action, warnings=notes)
    would_do = planned_actions([job.order.candidate for job in jobs], action)
    return applied(context, session_id, [*(results[entry.id] for entry in entries), *passed_over], would_do=would_do)
