"""`snapshot` and `plan`: look, judge and remember. Neither touches a process."""

from collections.abc import Collection
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from process_triage.context import Context, stamp
from process_triage.host import HOST
from process_triage.judge import runs
from process_triage.judge.activity import next_baselines
from process_triage.judge.caller import find_caller
from process_triage.judge.candidates import Judgement
from process_triage.judge.markers import Markers
from process_triage.judge.plans import plan_from, pursue
from process_triage.judge.selection import NO_FILTER, select
from process_triage.judge.view import View
from process_triage.look import observe
from process_triage.look.engines import warn_of_silent_engines
from process_triage.model.errors import TriageError, bad_argument
from process_triage.model.replies import Plan, SnapshotReply, SnapshotSummary
from process_triage.model.settings import Policy
from process_triage.model.snapshot import Snapshot
from process_triage.options import Given, Selection, laid_over
from process_triage.render.text import caveats
from process_triage.store.sessions import DAY_S, new_session_id

Saving = Literal["required", "if_possible", "never"]


def plan_as_asked(context: Context, session_id: str | None, given: Given) -> Plan:
    """`plan` in every front end: a new plan, or the session's own, narrowed by the settings that were given."""
    selection = laid_over(context.config.selection, given)
    if session_id is None:
        return make_plan(context, selection)
    plan, narrow = plan_session(context, session_id, selection), narrowing_of(given)
    return narrow_plan(context, plan, narrow) if narrow else plan


def make_plan(
    context: Context, selection: Selection, *, save: Saving = "required", named: Collection[int] = ()
) -> Plan:
    """`named` processes get their identity recorded in the snapshot, however healthy."""
    snapshot, policy = observe(context, selection, named=named, needs_state=save == "required")
    return plan_of(context, snapshot, policy, selection, save)


def plan_of(context: Context, snapshot: Snapshot, policy: Policy, selection: Selection, save: Saving) -> Plan:
    session_id = None if save == "never" else new_session_id(snapshot.taken_at)
    plan = _judge(snapshot, policy, selection, session_id)
    if nameless := [each.pid for each in plan.candidates if each.container and each.container.name is None]:
        warn_of_silent_engines(context, View(snapshot, policy), nameless)
    try:
        _remember(context, session_id, snapshot, policy, plan)
    except TriageError as error:
        if save == "required":
            raise
        if session_id:
            context.warn(f"Nothing was saved. {error}")
        plan = replace(plan, session_id=None)
    return replace(plan, warnings=(*context.warnings, *caveats(plan)))


def take_snapshot(context: Context, selection: Selection) -> SnapshotReply:
    snapshot, policy = observe(context, selection, needs_state=True, with_ports=True)
    session_id = new_session_id(snapshot.taken_at)
    _remember(context, session_id, snapshot, policy, None)
    summary = SnapshotSummary(
        len(snapshot.processes), len(snapshot.descriptors), len(snapshot.unreadable_pids), snapshot.sample_s
    )
    return SnapshotReply(**stamp("snapshot", session_id), summary=summary, warnings=tuple(context.warnings))


def plan_session(context: Context, session_id: str, selection: Selection) -> Plan:
    """The session's stored plan. If it has none, its snapshot is judged under this selection."""
    sessions = context.store.sessions
    plan = sessions.plan(session_id)
    if plan is None:
        policy = context.policy(selection)
        plan = _judge(sessions.snapshot(session_id), policy, selection, session_id)
        sessions.save_plan(session_id, plan)
        plan = sessions.plan(session_id) or plan  # another process may have planned it meanwhile
        _log_plan(context, session_id, plan)
    return replace(plan, warnings=(*context.warnings, *caveats(plan)))


def _judge(snapshot: Snapshot, policy: Policy, selection: Selection, session_id: str | None) -> Plan:
    if selection.mine and find_caller(Markers(View(snapshot, policy))) is None:
        raise bad_argument(
            "--mine is for a coding agent, and pt sees none that it knows among the processes that started it.",
            "To see what an agent has left, name it: --started-by claude",
        )
    return plan_from(snapshot, policy, selection, stamp("plan", session_id))


def _remember(context: Context, session_id: str | None, snapshot: Snapshot, policy: Policy, plan: Plan | None) -> None:
    store = context.store
    if session_id:
        with suppress(TriageError):  # on a full disk this may fail, or make the room that the next write needs
            store.sessions.prune()
    if snapshot.runs:
        _close_ended_runs(context, View(snapshot, policy))
    with store.database.transaction():
        store.save_baselines(snapshot.machine.boot_id, next_baselines(View(snapshot, policy)))
        if session_id:
            store.sessions.create(session_id, snapshot, plan)
    if session_id:
        context.log(session_id, "snapshot_taken", total_scanned=len(snapshot.processes))
        if plan:
            _log_plan(context, session_id, plan)


def _close_ended_runs(context: Context, view: View) -> None:
    """A `pt run` that was killed could not note its command's end. It was by now; and what is not its own stays so."""
    living = [run_id for run_id in view.runs if runs.as_launcher(view, run_id).state != "ended"]
    ended = (run for run in view.runs.values() if run.id not in living and run != context.own_run)
    unclosed = [run for run in ended if run.closed_uptime_s is None]
    claims = Judgement(view).claims if unclosed else None
    with suppress(OSError):
        records = context.run_records()
        for run in unclosed:
            first_stranger_s = claims.first_stranger_uptime_s(run) if claims else None
            records.save(run._replace(closed_uptime_s=first_stranger_s or HOST.precise_uptime_s()))
        records.prune(context.config.retention_days * DAY_S, living)


def _log_plan(context: Context, session_id: str, plan: Plan) -> None:
    summary = plan.summary
    context.log(
        session_id, "plan_ready", candidates_found=summary.candidates_found, kill_recommended=summary.kill_recommended
    )


def narrowing_of(given: Given) -> Selection | None:
    """Only the selection settings that were given, never their defaults. None if there are none."""
    return None if given.keys().isdisjoint(Selection.__struct_fields__) else laid_over(NO_FILTER, given)


def narrow_plan(context: Context, plan: Plan, narrow: Selection) -> Plan:
    """Fewer candidates, and a goal's progress. `summary` and `recommended` still describe the whole plan."""
    candidates = select(plan.candidates, narrow)
    if narrow.goal is None or plan.session_id is None:
        return replace(plan, candidates=tuple(candidates))
    # A plan that had no goal did not record the ports in use.
    held_ports = context.store.sessions.snapshot(plan.session_id).listening_ports or HOST.listening_ports()
    kills = [each for each in candidates if each.recommended_action == "kill"]
    chosen, progress, error = pursue(narrow.goal, kills, held_ports)
    others = [each for each in candidates if each.recommended_action != "kill"]
    return replace(plan, candidates=(*chosen, *others), goal=progress, error=error)
