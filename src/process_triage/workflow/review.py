"""What the review screen asks of pt. Each call blocks and opens its own context, so that any thread may make it."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from process_triage.context import open_context
from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, TriageError, bad_argument
from process_triage.model.introspection import Introspection
from process_triage.model.outcomes import SETTLE_S, Applied, ApplyRequest, Verified
from process_triage.model.replies import Event, Plan
from process_triage.model.running import Running, RunningFamily
from process_triage.model.settings import Action
from process_triage.options import ONE_PROCESS_FLAGS, Given, Limits, Selection
from process_triage.workflow.apply import apply
from process_triage.workflow.apply.targets import orders_for
from process_triage.workflow.explain import explain
from process_triage.workflow.introspect import introspect
from process_triage.workflow.keep import MEMBERSHIP_SAMPLE_S, keep
from process_triage.workflow.plan import make_plan
from process_triage.workflow.running import running
from process_triage.workflow.verify import verify

TAIL_LINES = 200


class ReviewCalls(Struct, frozen=True):
    """All that the review screen may ask for, under the settings that it was started with."""

    selection: Selection
    limits: Limits
    config_path: str | None = None
    settle_s: float = SETTLE_S

    def plan(self) -> Plan:
        with open_context(self.config_path) as context:
            return make_plan(context, self.selection, save="if_possible")

    def running(self) -> Running:
        with open_context(self.config_path) as context:
            return running(context, self._how_to_look)

    @property
    def _how_to_look(self) -> Given:
        """Without the filters, which are for the list of suspects."""
        return {each.field: getattr(self.selection, each.field) for each in ONE_PROCESS_FLAGS} | {"min_age_s": 0}

    def aim_at(self, rows: Sequence[RunningFamily]) -> tuple[str, list[Candidate]]:
        """A new session that records these, and the families that reach them all."""
        with open_context(self.config_path) as context:
            plan = make_plan(context, Selection(**self._how_to_look), named=[row.pid for row in rows])
            orders, _ = orders_for(context, ApplyRequest(start_ids=tuple(row.start_id for row in rows)), plan)
        families = [order.candidate for order in orders]
        if not families:
            raise bad_argument("That has ended already.", "Press r to scan again.")
        inside = {member.pid for family in families if not family.protected for member in family.members[1:]}
        return str(plan.session_id), [family for family in families if family.pid not in inside]

    def introspect(self, family: Candidate) -> Introspection:
        look = introspect(family.pid, lines=TAIL_LINES)
        if look.start_id not in (None, family.start_id):
            raise TriageError(
                ErrorCode.IDENTITY_MISMATCH,
                f"It has ended, and PID {family.pid} now belongs to another process.",
                "Scan again.",
            )
        return look

    def toggle_pin(self, family: Candidate) -> bool:
        """Returns whether it is pinned now."""
        with open_context(self.config_path) as context:
            pinned = context.pinned()
            if held := [member.pid for member in family.members if member.start_id in pinned]:
                keep(context, remove=held)
                return False
            glance = replace(self.selection, sample_s=MEMBERSHIP_SAMPLE_S)
            explain(context, start_ids=[family.start_id], selection=glance)  # raises if its PID is now another's
            keep(context, add=[family.pid])
            return True

    def apply(
        self,
        session_id: str,
        families: Sequence[Candidate],
        action: Action,
        *,
        dry_run: bool,
        on_event: Callable[[Event], None] | None = None,
    ) -> Applied:
        """A kill of a row marked `kill` rests on the recommendation, so it is judged again. Any other is named."""
        advised = tuple(family.start_id for family in families if action == family.recommended_action == "kill")
        named = tuple(family.start_id for family in families if family.start_id not in advised)
        request = ApplyRequest(
            session_id=session_id,
            recommended=bool(advised),
            only_start_ids=advised or None,
            start_ids=named,
            action=action,
            dry_run=dry_run,
            limits=self.limits,
            confirmed_at_terminal=True,  # a dry run too, or it would show the refusals that only automation meets
        )
        with open_context(self.config_path) as context:
            return apply(context, request, on_event=on_event)

    def verify(self, session_id: str) -> Verified:
        with open_context(self.config_path) as context:
            return verify(context, session_id, settle_s=self.settle_s)


def common_action(families: Sequence[Candidate]) -> Action:
    """The one that the plan suggests for them all, or else kill."""
    suggested = {family.offered_action for family in families}
    return suggested.pop() if len(suggested) == 1 else "kill"
