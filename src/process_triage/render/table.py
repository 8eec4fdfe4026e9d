"""The plan as people see it: a row for each family, and the next command."""

import shlex
from collections.abc import Sequence

from process_triage.model.candidate import Candidate
from process_triage.model.replies import Plan
from process_triage.model.settings import Selection
from process_triage.model.units import count_of, format_duration, format_size
from process_triage.render.page import Column, Page, blocks

COLUMNS = (
    Column("PID", is_numeric=True),
    Column("WHAT", widest=32, roomy=22, narrowest=12),
    Column("FOLDER", widest=24, roomy=14, narrowest=8, drop_order=4),
    Column("AGE", is_numeric=True, drop_order=3),
    Column("MEMORY", is_numeric=True, drop_order=1),
    Column("PORTS", widest=11, drop_order=2),
    Column("VERDICT", is_coloured=True),
    Column("WHY", label="why: "),
)


def plan_text(plan: Plan, page: Page) -> str:
    if not plan.candidates:
        return _nothing_found(plan, page)
    return blocks(candidates_table(plan.candidates, page), page.paragraph(totals(plan)), next_commands(plan, page))


def candidates_table(candidates: Sequence[Candidate], page: Page) -> str:
    return page.table(COLUMNS, [_row(candidate, page) for candidate in candidates])


def _row(candidate: Candidate, page: Page) -> tuple[str, ...]:
    others, ports = len(candidate.blast_radius.dependent_processes), candidate.evidence.ports
    return (
        str(candidate.pid),
        f"{candidate.cmd_short} +{others}" if others else candidate.cmd_short,
        _project_folder(candidate.evidence.cwd, page.home),
        format_duration(candidate.evidence.age_minutes * 60),
        format_size(candidate.blast_radius.memory_mb),
        f"{ports[0]} +{len(ports) - 1}" if len(ports) > 2 else ",".join(map(str, ports)) or "-",
        candidate.recommended_action,
        candidate.reason,
    )


def _project_folder(cwd: str | None, home: str | None) -> str:
    if cwd is None:
        return "?"
    return "~" if cwd == home else cwd.rpartition("/")[2] or "/"


def _nothing_found(plan: Plan, page: Page) -> str:
    summary = plan.summary
    if summary.candidates_found:
        return page.line(f"None of the plan's {count_of(summary.candidates_found, 'candidate')} matches.")
    if summary.too_young:
        young = count_of(summary.too_young, "suspect")
        return page.line(f"Nothing to clean yet: {young} too young to judge. See: pt --min-age 0")
    unreadable = f" ({summary.unreadable} unreadable: pt doctor)" if summary.unreadable else ""
    return page.line(f"Nothing to clean among {count_of(summary.total_scanned, 'process', 'processes')}{unreadable}.")


def totals(plan: Plan) -> str:
    summary = plan.summary
    counts = {
        f"to kill ({format_size(summary.total_recoverable_mb)})": summary.kill_recommended,
        "to review": summary.review_recommended,
        "spared": summary.spare_count,
        "too young to judge": summary.too_young,
        "unreadable": summary.unreadable,
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) + "."


def next_commands(plan: Plan, page: Page) -> str:
    steps, flags = [], selection_flags(plan.selection)
    if kills := plan.summary.kill_recommended:
        steps.append(
            (
                shlex.join(("pt", "clean", *flags)),
                f"end the {'family' if kills == 1 else f'{kills} families'} marked kill",
            )
        )
    reviews = [candidate for candidate in plan.candidates if candidate.recommended_action == "review"]
    if not plan.selection.include_root and any(map(_waits_only_for_root_flag, reviews)):
        steps.append((shlex.join(("pt", "clean", *flags, "--include-root")), "end root's leaks too"))
    if reviews:
        steps.append((f"pt why {reviews[0].pid}", "see the evidence for a review"))
        action = reviews[0].suggested_action or "kill"
        flag = "" if action == "kill" else f" --action {action}"
        steps.append((f"pt kill {reviews[0].pid}{flag}", "if you agree" if flag else "end it, if you agree"))
    return f"Next:\n{page.commands(steps)}" if steps else ""


def _waits_only_for_root_flag(candidate: Candidate) -> bool:
    is_clear = bool(candidate.evidence.grounds) and not candidate.evidence.vetoes
    return is_clear and "--include-root" in (candidate.protected or "")


def selection_flags(selection: Selection) -> list[str]:
    """The flags that make another command select the same families."""
    default, goal = Selection(), selection.goal
    goals = [f"port={port}" for port in goal.ports] if goal else []
    goals += [f"memory={_number(goal.memory_mb)}"] if goal and goal.memory_mb is not None else []
    values = {
        "--started-by": selection.started_by,
        "--min-age": None if selection.min_age_s == default.min_age_s else _number(selection.min_age_s),
        "--min-idle-minutes": _number(selection.min_idle_minutes),
        "--patterns": ",".join(selection.patterns) or None,
        "--exclude-patterns": ",".join(selection.exclude_patterns) or None,
        "--cwd": selection.cwd,
        "--port": selection.port,
        "--user": selection.uid,
        "--only": selection.only,
        "--limit": selection.max_candidates,
        "--sample": _number(selection.sample_s),
        "--goal": ",".join(goals) or None,
    }
    switches = {"--include-root": selection.include_root, "--job-over": selection.job_over, "--deep": selection.deep}
    valued = [word for flag, value in values.items() if value is not None for word in (flag, str(value))]
    return [*valued, *(flag for flag, is_on in switches.items() if is_on)]


def _number(value: float | None) -> str | None:
    return None if value is None else f"{value:f}".rstrip("0").rstrip(".")
