"""A process that has run out of something: by the kernel's counts, or by its own log."""

from process_triage.judge.stuck.drafts import Draft
from process_triage.judge.stuck.waits import Observed
from process_triage.model.introspection import Severity
from process_triage.model.limits import Limit, Resource
from process_triage.model.logs import Shortage
from process_triage.model.units import format_size

NEAR_SHARE, FULL_MEMORY_SHARE = 0.9, 0.95
LOWEST_REAL_LIMIT = 8  # a program that locks itself in sets lower ones
STALLED_FOR_MEMORY_SHARE, THROTTLED_SHARE = 0.2, 0.4
LAST_FREE_BYTES = 4096
LOGGED_AS: dict[Resource, str] = {"disk_space": "disk", "inodes": "disk"}
REMEDIES = {
    "descriptors": "If it leaks descriptors, mend that. Else raise its limit (`ulimit -n`, LimitNOFILE).",
    "processes": "End processes that are not needed, or raise the limit (`ulimit -u`, TasksMax, pids.max).",
    "disk": "Free space or inodes on that file system. A deleted file keeps its space while it is open.",
    "memory": "Lower its load, or raise its memory limit.",
    "cpu": "Raise its CPU quota, if it should be faster.",
    "connections": "Close idle connections or put a pool in front of it, or raise its limit on clients.",
}


def exhaustion(seen: Observed) -> Draft | None:
    logged = next((log.shortage for log in seen.logs if log.shortage), None)
    said = [f"It wrote: {logged.line}"] if logged else []
    for limit in seen.details.limits:
        if severity := _severity(limit, logged):
            steps = [REMEDIES[LOGGED_AS.get(limit.resource, limit.resource)]]
            return Draft(seen, "resource_exhausted", severity, _doing(limit), [_figures(limit), *said], steps)
    if logged is None:
        return None
    doing = f"reports that it has run out of {'disk space' if logged.resource == 'disk' else logged.resource}"
    return Draft(seen, "resource_exhausted", "medium", doing, [*said, *near_limits(seen)], [REMEDIES[logged.resource]])


def _severity(limit: Limit, logged: Shortage | None) -> Severity | None:
    used, stalled_share = limit.used or 0, limit.stalled_share or 0
    if logged and logged.resource == LOGGED_AS.get(limit.resource, limit.resource) and used >= NEAR_SHARE * limit.limit:
        return "high"
    match limit.resource:
        case "descriptors" if limit.limit >= LOWEST_REAL_LIMIT:  # with one to spare, it accepts a client and then fails
            return "high" if used >= limit.limit - 1 else None
        case "processes" if limit.is_refusing:
            return "high"
        case "processes" if limit.limit > 1:
            return "medium" if used >= limit.limit else None
        case "disk_space" if not limit.is_working_folder:
            return "high" if limit.limit - used < LAST_FREE_BYTES else None
        case "inodes" if not limit.is_working_folder:
            return "medium" if used >= limit.limit else None
        case "memory":
            is_full = limit.is_refusing and used >= FULL_MEMORY_SHARE * limit.limit
            return "high" if is_full or stalled_share >= STALLED_FOR_MEMORY_SHARE else None
        case "cpu":  # a quota is someone's choice, until clients wait
            return "low" if stalled_share >= THROTTLED_SHARE else None
    return None


def _doing(limit: Limit) -> str:
    match limit.resource:
        case "disk_space":
            return f"has no disk space left under {limit.scope}"
        case "inodes":
            return f"has no inodes left under {limit.scope}"
        case "cpu":
            return f"is throttled for {limit.stalled_share or 0:.0%} of the time by its CPU quota"
    return f"is at its limit on {limit.resource}: {_amounts(limit)}"


def _amounts(limit: Limit) -> str:
    if limit.resource in ("disk_space", "memory"):
        return f"{format_size((limit.used or 0) / 2**20)} of {format_size(limit.limit / 2**20)}"
    return f"{limit.used or 0:.0f} of {limit.limit:.0f}"


def _figures(limit: Limit) -> str:
    if limit.resource == "cpu":
        return f"The cgroup {limit.scope} may use {limit.limit:g} CPUs."
    owners = {"user": f" of {limit.scope}", "group": f" of the cgroup {limit.scope}", "file_system": f" under {limit.scope}"}
    kills = f" The kernel has killed {limit.oom_kills} of its processes for memory." if limit.oom_kills else ""
    name = limit.resource.replace("_", " ").capitalize()
    return f"{name}{owners.get(limit.shared_by, '')}: {_amounts(limit)} in use.{kills}"


def near_limits(seen: Observed) -> list[str]:
    return [
        _figures(limit)
        for limit in seen.details.limits
        if limit.resource != "cpu" and limit.limit >= LOWEST_REAL_LIMIT and (limit.used or 0) >= NEAR_SHARE * limit.limit
    ]
