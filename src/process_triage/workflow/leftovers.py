"""Ends what the command of `pt run` left, through the same plan, gates and journal as every other kill."""

import math
import os
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from process_triage.context import Context, open_context
from process_triage.judge.assessment import Assessment
from process_triage.judge.candidates import Judgement, candidate_of
from process_triage.judge.runs import marked_runs
from process_triage.judge.view import View
from process_triage.look import observe
from process_triage.model.errors import TriageError
from process_triage.model.leftovers import Leftover, Leftovers
from process_triage.model.outcomes import ApplyRequest, Result
from process_triage.model.settings import Config
from process_triage.options import Selection
from process_triage.workflow.apply import apply_in_turn
from process_triage.workflow.apply.pipeline import SHORTEST_SAMPLE_S
from process_triage.workflow.plan import plan_of
from process_triage.workflow.run import OwnedCommand
from process_triage.workflow.verify import GOOD_OUTCOMES, verify

MOST_ROUNDS = 5  # a dying process may leave orphans of its own, and one that was a client leaves its server unused
POLITE_ROUNDS = 3  # after these there is no TERM
QUIET_WAIT_S = 2
EXIT_HOOK = "pt's exit hook"  # its signature


def deal_with_leftovers(owned: OwnedCommand, on_wait: Callable[[], None]) -> Leftovers:
    """Where the config or the pins cannot be read, something may be protected, so they are only listed."""
    try:
        context, obstacle = open_context(owned.request.config_path), None
    except TriageError as error:
        context, obstacle = Context(Config()), str(error)
    with context:
        return _Sweep(context, owned, obstacle, on_wait).finish()


class _Sweep:
    def __init__(
        self, context: Context, owned: OwnedCommand, obstacle: str | None, on_wait: Callable[[], None]
    ) -> None:
        self._on_wait, self._speak_at_s = on_wait, math.inf
        self._context, self._owned, self._obstacle = context, owned, obstacle
        self._selection = Selection(min_age_s=0, include_root=True, sample_s=SHORTEST_SAMPLE_S, started_by=owned.run.id)
        self._found: dict[str, Leftover] = {}  # by start id
        self._session_ids: list[str] = []
        self._is_in_sight = False  # the last round found something still running

    def finish(self) -> Leftovers:
        owned, keeper = self._owned, self._owned.keeper
        self._context.own_run = owned.run
        keeper.was_told_to_quit()  # those signals were meant for the command
        has_more = True
        for number in range(MOST_ROUNDS):
            if not (has_more := self._round(is_polite=number < POLITE_ROUNDS) and not keeper.outlast(0)):
                break
        owned.remember(owned.run._replace(is_cleaned=not self._obstacle))
        escaped = has_more or not (self._is_in_sight or keeper.outlast(0))
        warnings = () if self._obstacle else tuple(self._context.warnings)
        return Leftovers(tuple(self._found.values()), tuple(self._session_ids), self._obstacle, warnings, escaped)

    def _round(self, *, is_polite: bool) -> bool:
        """Whether another may find more to do."""
        snapshot, policy = observe(self._context, self._selection)
        assessed = list(self._assess(View(snapshot, policy)))
        self._found = {key: each for key, each in self._found.items() if each.fate in ("ended", "failed")}
        fresh = [each for each in map(self._as_left, assessed) if each.family.start_id not in self._found]
        self._found |= {each.family.start_id: each for each in fresh}
        due = {each.family.start_id for each in fresh if each.fate == "listed"}
        if self._obstacle or self._owned.request.report_only:
            return False
        if not due:
            return not self._is_in_sight
        try:
            plan = plan_of(self._context, snapshot, policy, self._selection, "required")
            return self._end(str(plan.session_id), due, is_polite)
        except TriageError as error:
            self._obstacle = None if self._owned.keeper.outlast(0) else str(error)
            return False

    def _assess(self, view: View) -> Iterator[Assessment]:
        judgement, keeper = Judgement(view), os.getpid()
        run_id = self._owned.run.id
        own = [
            family
            for family in judgement.orphans
            if keeper in view.ancestors(family.top) or run_id in marked_runs(view, family.top)
        ]
        self._is_in_sight = bool(own or view.living_children(keeper))
        for family in own:
            if not _is_exit_hook(view, family.top):
                listed = judgement.listed_by_member.get(family.top)
                yield listed if listed and listed.family == family else judgement.assess(family)

    def _as_left(self, found: Assessment) -> Leftover:
        family, claim = candidate_of(found), found.origin.claim
        if self._owned.request.report_only or (claim.due and family.recommended_action == "kill"):
            return Leftover(family, "listed", claim.left_because, _test_that_started(found))
        why = claim.left_because or family.action_rationale
        return Leftover(family, "left", why, _test_that_started(found))

    def _gives_up_waiting(self) -> bool:
        if time.monotonic() > self._speak_at_s:
            self._speak_at_s = math.inf
            self._on_wait()
        return self._owned.keeper.outlast(0) or self._owned.keeper.was_told_to_quit()

    def _end(self, session_id: str, due: set[str], is_polite: bool) -> bool:
        """False if the gates refused them all, and would again."""
        context, keeper, grace_s = self._context, self._owned.keeper, self._owned.request.grace_s
        uncapped = dict.fromkeys(("max_kills", "max_blast_radius_mb", "max_total_blast_radius_mb"))
        limits = replace(context.config.limits, max_risk="critical", **uncapped)
        request = ApplyRequest(
            session_id=session_id,
            recommended=True,
            only_start_ids=due,
            limits=limits if grace_s is None else replace(limits, grace_s=grace_s),
            asked_beforehand=True,
            skips_term=not is_polite,
        )
        self._speak_at_s = time.monotonic() + QUIET_WAIT_S
        applied = apply_in_turn(context, request, self._gives_up_waiting)
        keeper.outlast(0)
        self._session_ids += [session_id] * any(result.outcome != "skipped" for result in applied.results)
        # What comes back is an orphan of this run again, and the next round finds it.
        checked = {each.target.start_id: each for each in verify(context, session_id, settle_s=0).action_outcomes}
        for result in applied.results:
            key, outcome = result.target.start_id, checked.get(result.target.start_id)
            if outcome and outcome.outcome in (*GOOD_OUTCOMES, "respawned"):
                self._found[key] = replace(self._found[key], fate="ended")
            elif result.outcome == "skipped" and result.error is None:
                del self._found[key]  # it has ended by itself
            else:
                fate = "left" if result.gate else "failed"
                self._found[key] = replace(
                    self._found[key], fate=fate, why=_trouble(result, outcome.note if outcome else None)
                )
        return len(applied.results) < len(due) or any(each.gate in (None, "identity_valid") for each in applied.results)


def _trouble(result: Result, note: str | None) -> str | None:
    return f"{result.error.message} {result.error.recovery_action}" if result.error else note


def _is_exit_hook(view: View, pid: int) -> bool:
    signature = view.program(pid).signature
    return signature is not None and signature.name == EXIT_HOOK


def _test_that_started(found: Assessment) -> str | None:
    """Not the test that pt run itself is under."""
    view = found.view
    variables = [name for each in view.policy.launchers if each.kind == "test" for name in each.id_variables]
    own = view.identity(os.getpid()).environment or {}
    environments = (view.identity(pid).environment or {} for pid in found.family.members)
    return next(
        (its[name] for its in environments for name in variables if its.get(name) not in (None, own.get(name))), None
    )
