"""The replies of `pt fleet` as tables."""

from collections.abc import Sequence

from process_triage.model import fleet
from process_triage.model.units import count_of, format_size
from process_triage.render.columns import Column
from process_triage.render.outcomes import VERDICTS, VERIFIED, Status, gate_warnings, status_of
from process_triage.render.page import Cell, Page, blocks
from process_triage.render.table import PID, WHAT
from process_triage.render.text import first_few, scope

MOST_HOSTS_NAMED = 4
HOST, FAMILIES, MEMORY = Column("HOST"), Column("FAMILIES", is_numeric=True), Column("MEMORY", is_numeric=True)
GROUP_COLUMNS = (WHAT, Column("VERDICT"), FAMILIES, MEMORY, Column("HOSTS"))
RESULT_COLUMNS = (HOST, PID, WHAT, Column("RESULT"), Column("DETAIL"))
TROUBLE_COLUMNS = (HOST, Column("STATUS"), Column("WHY"))


def fleet_plan_text(plan: fleet.FleetPlan, page: Page) -> str:
    summary = plan.summary
    rows = [
        (
            each.program,
            VERDICTS[each.recommended_action],
            str(each.families),
            format_size(each.memory_mb),
            _some(each.hosts),
        )
        for each in plan.groups
    ]
    found = f"{summary.kill_recommended} to kill ({format_size(summary.total_recoverable_mb)})"
    step = f"pt fleet apply --session {plan.session_id} --recommended --yes", "tries one host first"
    in_part = [host.host for host in plan.hosts if host.plan and scope(host.plan.summary)]
    unseen = f" pt could not see every process on {_some(in_part)}: run pt doctor there." if in_part else ""
    return blocks(
        page.table(GROUP_COLUMNS, rows),
        _troubles(plan.hosts, page),
        page.paragraph(f"{found}, {summary.review_recommended} to review. {_answered(summary)}{unseen}"),
        page.commands([step]) if summary.kill_recommended else None,
    )


def fleet_apply_text(applied: fleet.FleetApplied, page: Page) -> str:
    rows: list[tuple[Cell, ...]] = []
    summary = applied.summary
    for host in applied.hosts:
        would_kill = {action.target for action in host.apply.actions} if host.apply else set()
        for result in host.apply.results if host.apply else ():
            status = status_of(result)
            word = "done" if status.awaits_verification else status
            detail = result.error.message if result.error else " ".join(result.warnings)
            if result.target in would_kill:
                word, detail = "would kill", " ".join(gate_warnings(result))
            rows.append((host.host, str(result.target.pid), result.target.cmd_short, word, detail))
        if host.held_back:
            rows.append((host.host, "-", count_of(host.held_back, "family", "families"), "held back", ""))
    killed = f"Killed {summary.successful} ({format_size(summary.memory_freed_mb)})."
    spent = f"This session has used {summary.kills_counted} of its {summary.max_kills} allowed kills."
    canary = (
        f" It worked on the first host, {applied.canary.host}." if applied.canary and applied.canary.verified else ""
    )
    step = f"pt fleet verify --session {applied.session_id}", "check that none came back"
    return blocks(
        page.table(RESULT_COLUMNS, rows),
        _troubles(applied.hosts, page),
        page.paragraph(f"{'Dry run: nothing was touched.' if applied.dry_run else killed} {spent}{canary}"),
        page.commands([step]) if summary.successful and not applied.dry_run else None,
    )


def fleet_verify_text(verified: fleet.FleetVerified, page: Page) -> str:
    summary = verified.summary
    rows = [
        (host.host, str(each.target.pid), each.target.cmd_short, VERIFIED[each.outcome], each.note or "")
        for host in verified.hosts
        for each in (host.verify.action_outcomes if host.verify else ())
    ]
    freed = format_size(summary.memory_freed_mb)
    return blocks(
        page.table(RESULT_COLUMNS, rows),
        _troubles(verified.hosts, page),
        page.paragraph(f"Verification: {summary.overall_status}; {freed} freed. {_answered(summary)}"),
    )


def _troubles(hosts: Sequence[fleet.HostPlan | fleet.HostApplied | fleet.HostVerified], page: Page) -> str:
    rows = [
        (host.host, Status(host.status, "bad"), f"{host.error.message} {host.error.recovery_action}")
        for host in hosts
        if host.error
    ]
    return page.table(TROUBLE_COLUMNS, rows)


def _answered(counts: fleet.HostCounts) -> str:
    return f"{counts.hosts_ok} of {count_of(counts.hosts_total, 'host')} answered."


def _some(hosts: Sequence[str]) -> str:
    return ", ".join(first_few(hosts, MOST_HOSTS_NAMED))
