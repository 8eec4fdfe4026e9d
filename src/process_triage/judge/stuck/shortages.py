"""A process that has run out of something: by the kernel's counts, or by its own log."""

from collections import Counter
from collections.abc import Sequence

from process_triage.judge.stuck.drafts import Draft
from process_triage.judge.stuck.waits import Observed
from process_triage.model.introspection import Severity
from process_triage.model.limits import Limit, Resource
from process_triage.model.logs import LogReading, Shortage
from process_triage.model.snapshot import Descriptor
from process_triage.model.units import BYTES_PER_MB, format_size

NEAR_SHARE, FULL_MEMORY_SHARE = 0.9, 0.95
LOWEST_REAL_LIMIT = 8  # a program that locks itself in sets lower ones
STALLED_FOR_MEMORY_SHARE, THROTTLED_SHARE = 0.2, 0.4
LAST_FREE_BYTES = 4096
LOGGED_AS: dict[Resource, str] = {"disk_space": "disk", "inodes": "disk"}
REMEDIES = {
    "descriptors": "If it leaks descriptors, mend that. Else raise its limit (`ulimit -n`, LimitNOFILE).",
    "processes": "End processes that are not needed, or raise the limit (`ulimit -u`, TasksMax, pids.max).",
    "disk": "Free space or inodes where it writes (`df`, `df -i`). A deleted file keeps its space while it is open.",
    "memory": "Lower its load, or raise its memory limit.",
    "cpu": "Raise its CPU quota, if it should be faster.",
    "connections": "Close idle connections or put a pool in front of it, or raise its limit on clients.",
}


def exhaustion(seen: Observed) -> Draft | None:
    for limit in seen.details.limits:
        logged = _logged(seen.all_logs, limit) if _is_near(limit) else None
        if severity := "high" if logged else _severity(limit):
            evidence = [_figures(limit), *([f"It wrote: {logged.line}"] if logged else [])]
            evidence += _commonest_descriptors(seen) if limit.resource == "descriptors" else []
            steps = [REMEDIES[LOGGED_AS.get(limit.resource, limit.resource)]]
            return Draft(seen, "resource_exhausted", severity, _doing(limit), evidence, steps)
    return None


def reported(seen: Observed) -> Draft | None:
    """What ran out may be free again, as when a dump that did not fit was removed."""
    if (logged := next((log.shortage for log in seen.logs if log.shortage), None)) is None:
        return None
    doing = f"reports that it has run out of {'disk space' if logged.resource == 'disk' else logged.resource}"
    evidence = [f"It wrote: {logged.line}", *near_limits(seen)]
    return Draft(seen, "resource_exhausted", "medium", doing, evidence, [REMEDIES[logged.resource]])


def _commonest_descriptors(seen: Observed) -> list[str]:
    closed = {one.fd for one in seen.sockets.connections if one.state == "closing"}

    def kind(one: Descriptor) -> str:
        if one.fd in closed:
            return "connections that the other side has closed (CLOSE-WAIT)"
        return f"open on {one.path}" if one.kind == "file" else f"of the kind {one.kind}"

    return [f"{count} of them are {what}." for what, count in Counter(map(kind, seen.held)).most_common(1) if count > 1]


def _logged(logs: Sequence[LogReading], limit: Limit) -> Shortage | None:
    resource = LOGGED_AS.get(limit.resource, limit.resource)
    return next((log.shortage for log in logs if log.shortage and log.shortage.resource == resource), None)


def _is_near(limit: Limit) -> bool:
    return limit.resource != "cpu" and limit.limit > 1 and (limit.used or 0) >= NEAR_SHARE * limit.limit


def _severity(limit: Limit) -> Severity | None:
    used, stalled_share = limit.used or 0, limit.stalled_share or 0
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
        return f"{format_size((limit.used or 0) / BYTES_PER_MB)} of {format_size(limit.limit / BYTES_PER_MB)}"
    return f"{limit.used or 0:.0f} of {limit.limit:.0f}"


def _figures(limit: Limit) -> str:
    if limit.resource == "cpu":
        return f"The cgroup {limit.scope} may use {limit.limit:g} CPUs."
    owners = {
        "user": f" of {limit.scope}",
        "group": f" of the cgroup {limit.scope}",
        "file_system": f" under {limit.scope}",
    }
    kills = f" The kernel has killed {limit.oom_kills} of its processes for memory." if limit.oom_kills else ""
    name = limit.resource.replace("_", " ").capitalize()
    return f"{name}{owners.get(limit.shared_by, '')}: {_amounts(limit)} in use.{kills}"


def near_limits(seen: Observed) -> list[str]:
    return [_figures(limit) for limit in seen.details.limits if _is_near(limit)]
