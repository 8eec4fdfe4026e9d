"""The replies of `pt fleet` as tables."""

from collections.abc import Sequence

from process_triage.model.fleet import (
    FleetApplied,
    FleetPlan,
    FleetVerified,
    HostApplied,
    HostCounts,
    HostPlan,
    HostVerified,
)
from process_triage.model.units import count_of, format_size
from process_triage.render.blind_spots import scope
from process_triage.render.outcomes import VERIFIED
from process_triage.render.page import Column, Page, blocks

MOST_HOSTS_NAMED = 4
HOST, WHAT = Column("HOST"), Column("WHAT", widest=32, narrowest=12)
GROUP_COLUMNS = (
    WHAT,
    Column("VERDICT", is_coloured=True),
    Column("FAMILIES", is_numeric=True),
    Column("MEMORY", is_numeric=True),
    Column("HOSTS"),
)
RESULT_COLUMNS = (HOST, Column("PID", is_numeric=True), WHAT, Column("RESULT", is_coloured=True), Column("DETAIL"))
TROUBLE_COLUMNS = (HOST, Column("STATUS", is_coloured=True), Column("WHY"))


def fleet_plan_text(plan: FleetPlan, page: Page) -> str:
    summary = plan.summary
    rows = [
        (each.program, each.recommended_action, str(each.families), format_size(each.memory_mb), _some(each.hosts))
        for each in plan.groups
    ]
    found = f"{summary.kill_recommended} to kill ({format_size(summary.total_recoverable_mb)})"
    step = f"pt fleet apply --session {plan.session_id} --recommended --yes", "one host first"
    in_part = [host.host for host in plan.hosts if host.plan and scope(host.plan.summary)]
    unseen = f" pt could not see every process on {_some(in_part)}: run pt doctor there." if in_part else ""
    return blocks(
        page.table(GROUP_COLUMNS, rows) if rows else None,
        _troubles(plan.hosts, page),
        page.paragraph(f"{found}, {summary.review_recommended} to review. {_answered(summary)}{unseen}"),
        page.commands([step]) if summary.kill_recommended else None,
    )


def fleet_apply_text(applied: FleetApplied, page: Page) -> str:
    rows, summary = [], applied.summary
    for host in applied.hosts:
        would_kill = {action.target for action in host.apply.actions} if host.apply else set()
        for result in host.apply.results if host.apply else ():
            word = "refused" if result.gate else {"success": "done"}.get(result.outcome, result.outcome)
            detail = result.error.message if result.error else " ".join(result.warnings)
            if result.target in would_kill:
                word, detail = "would kill", " ".join(result.warnings[:-1])  # the last one says just that
            rows.append((host.host, str(result.target.pid), result.target.cmd_short, word, detail))
        if host.held_back:
            rows.append((host.host, "-", count_of(host.held_back, "family", "families"), "held back", ""))
    killed = f"Killed {summary.successful} ({format_size(summary.memory_freed_mb)})."
    spent = f"{summary.kills_counted} of this session's {summary.max_kills} kills are used."
    canary = f" The canary {applied.canary.host} verified." if applied.canary and applied.canary.verified else ""
    step = f"pt fleet verify --session {applied.session_id}", "did they stay dead?"
    return blocks(
        page.table(RESULT_COLUMNS, rows) if rows else None,
        _troubles(applied.hosts, page),
        page.paragraph(f"{'Dry run: nothing was touched.' if applied.dry_run else killed} {spent}{canary}"),
        page.commands([step]) if summary.successful and not applied.dry_run else None,
    )


def fleet_verify_text(verified: FleetVerified, page: Page) -> str:
    summary = verified.summary
    rows = [
        (host.host, str(each.target.pid), each.target.cmd_short, VERIFIED[each.outcome][0], each.note or "")
        for host in verified.hosts
        for each in (host.verify.action_outcomes if host.verify else ())
    ]
    freed = format_size(summary.memory_freed_mb)
    return blocks(
        page.table(RESULT_COLUMNS, rows) if rows else None,
        _troubles(verified.hosts, page),
        page.paragraph(f"Verification: {summary.overall_status}; {freed} freed. {_answered(summary)}"),
    )


def _troubles(hosts: Sequence[HostPlan | HostApplied | HostVerified], page: Page) -> str | None:
    rows = [
        (host.host, host.status, f"{host.error.message} {host.error.recovery_action}") for host in hosts if host.error
    ]
    return page.table(TROUBLE_COLUMNS, rows) if rows else None


def _answered(counts: HostCounts) -> str:
    return f"{counts.hosts_ok} of {count_of(counts.hosts_total, 'host')} answered."


def _some(hosts: Sequence[str]) -> str:
    more = len(hosts) - MOST_HOSTS_NAMED
    return ", ".join(hosts[:MOST_HOSTS_NAMED]) + (f" and {more} more" if more > 0 else "")
