"""Selection flags that are given with a stored plan. They can only take away from it."""

from msgspec.structs import replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge.plans import pursue
from process_triage.judge.selection import NO_FILTER, select
from process_triage.model.replies import Plan
from process_triage.options import Given, Selection, laid_over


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
