"""What no live test can stage, as each runs in a sandbox: a view of the whole machine."""

from msgspec.structs import replace

from process_triage.render.page import Page
from process_triage.render.prose import prose_summary
from process_triage.render.table import plan_text
from process_triage.workflow.check import Thresholds, health_of
from tests.support.replies import make_plan


def test_a_clean_machine_is_reported_without_a_caveat():
    plan = make_plan()
    plan = replace(plan, summary=replace(plan.summary, total_scanned=9, sandboxed=False, other_users_hidden=False))
    assert plan_text(plan, Page()) == "Nothing to clean among 9 processes."
    assert prose_summary(plan).executive == "Scanned 9 processes on laptop and found nothing to clean."
    assert health_of(plan, Thresholds()).line == "OK: 0 to kill, 0 to review"
