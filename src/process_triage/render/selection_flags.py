"""A selection, written back as flags."""

from process_triage.options import Selection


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
