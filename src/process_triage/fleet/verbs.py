"""`pt fleet plan` and `pt fleet verify`: ask every host, and fold the answers into one reply."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypedDict

from msgspec.structs import replace

from process_triage.context import stamp
from process_triage.fleet import transport
from process_triage.fleet.answers import Answer, read_answer
from process_triage.fleet.transport import RemoteOutput
from process_triage.judge.selection import ORDER_OF_ACTIONS
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.fleet import (
    FleetPlan,
    FleetPlanSummary,
    FleetSession,
    FleetVerified,
    FleetVerifySummary,
    Group,
    HostAccess,
    HostApplied,
    HostPlan,
    HostRecord,
    HostVerified,
    PlannedKill,
)
from process_triage.model.outcomes import Verified
from process_triage.model.replies import Plan, Stamp
from process_triage.model.settings import Classification
from process_triage.model.units import count_of
from process_triage.options import Recommendation
from process_triage.store.fleet_sessions import FleetSessions
from process_triage.store.sessions import new_session_id

MOST_NAMES = 5


def agent_command(access: HostAccess, verb: str, *arguments: str) -> list[str]:
    """Ansible only stops waiting for a slow host; `--timeout` makes pt stop there too."""
    return ["agent", verb, *arguments, "--timeout", f"{access.host_timeout_s:f}"]


def plan(sessions: FleetSessions, access: HostAccess, pattern: str, selection_flags: Sequence[str]) -> FleetPlan:
    outputs, warnings = transport.run_everywhere(access, pattern, agent_command(access, "plan", *selection_flags))
    reply = merge_plans(stamp("fleet-plan", new_session_id(time.time())), outputs, warnings)
    sessions.prune()
    sessions.save(session_of(reply, access))
    return reply


def session_of(reply: FleetPlan, access: HostAccess) -> FleetSession:
    return FleetSession(str(reply.session_id), time.time(), access, {host.host: _record(host) for host in reply.hosts})


def _record(host: HostPlan) -> HostRecord:
    if host.plan is None:
        return HostRecord(host.status, host.error)
    kills = [PlannedKill(target_of(each)) for each in host.plan.kills]
    return HostRecord(host.status, None, host.plan.session_id, kills)


def verify(session: FleetSession, access: HostAccess, settle_s: float) -> FleetVerified:
    asked = [name for name, record in session.hosts.items() if record.status == "ok"]
    answers = verify_on(session, access, asked, settle_s)
    hosts = [
        HostVerified(name, answer.status, answer.reply, answer.error)
        if (answer := answers.get(name))
        else HostVerified(name, record.status, None, record.error)
        for name, record in session.hosts.items()
    ]
    return merge_verifications(stamp("fleet-verify", session.session_id), hosts, asked)


def verify_on(
    session: FleetSession, access: HostAccess, hosts: Iterable[str], settle_s: float
) -> dict[str, Answer[Verified]]:
    patient = replace(access, host_timeout_s=access.host_timeout_s + settle_s)
    commands = {
        name: agent_command(patient, "verify", f"--session={session.hosts[name].session_id}", f"--settle={settle_s:f}")
        for name in hosts
    }
    return {name: read_answer(output, Verified) for name, output in transport.run_on(patient, commands).items()}


class Counts(TypedDict):
    hosts_total: int
    hosts_ok: int
    hosts_unreachable: int
    hosts_failed: int


def count_hosts(hosts: Sequence[HostPlan | HostApplied | HostVerified]) -> Counts:
    tally = Counter(host.status for host in hosts)
    return Counts(
        hosts_total=len(hosts),
        hosts_ok=tally["ok"],
        hosts_unreachable=tally["unreachable"],
        hosts_failed=tally["failed"],
    )


def trouble_on(hosts: Sequence[str], what: str, remedy: str, code: ErrorCode = ErrorCode.ACTION_FAILED) -> Problem:
    names = ", ".join(hosts[:MOST_NAMES]) + (", ..." if len(hosts) > MOST_NAMES else "")
    return problem(code, f"{what} on {count_of(len(hosts), 'host')}: {names}.", remedy, hosts=list(hosts))


def merge_plans(stamp: Stamp, outputs: Mapping[str, RemoteOutput], warnings: Iterable[str] = ()) -> FleetPlan:
    hosts = []
    for name, output in outputs.items():
        answer = read_answer(output, Plan)
        hosts.append(HostPlan(name, answer.status, answer.reply, answer.error))
    summaries = [host.plan.summary for host in hosts if host.plan]
    summary = FleetPlanSummary(
        **count_hosts(hosts),
        total_scanned=sum(each.total_scanned for each in summaries),
        candidates_found=sum(each.candidates_found for each in summaries),
        kill_recommended=sum(each.kill_recommended for each in summaries),
        review_recommended=sum(each.review_recommended for each in summaries),
        total_recoverable_mb=round(sum(each.total_recoverable_mb for each in summaries), 1),
    )
    silent = [host.host for host in hosts if host.status != "ok"]
    short = [host.host for host in hosts if host.plan and host.plan.goal and not host.plan.goal.achievable]
    error = None
    if silent:
        error = trouble_on(silent, "No plan", "See each host's error. The other hosts' plans can be applied.")
    elif short:
        error = trouble_on(short, "The goal cannot be met", "See each plan's goal.", ErrorCode.GOAL_UNREACHABLE)
    return FleetPlan(
        **stamp, summary=summary, groups=_groups(hosts), hosts=tuple(hosts), warnings=tuple(warnings), error=error
    )


def _groups(hosts: Iterable[HostPlan]) -> tuple[Group, ...]:
    found: dict[tuple[str, Classification, Recommendation], list[tuple[str, Candidate]]] = defaultdict(list)
    for host in hosts:
        for candidate in host.plan.candidates if host.plan else ():
            key = candidate.cmd_short, candidate.classification, candidate.recommended_action
            found[key].append((host.host, candidate))
    groups = []
    for (program, classification, action), families in found.items():
        sizes = [size for _, family in families if (size := family.blast_radius.memory_mb) is not None]
        names = tuple(dict.fromkeys(name for name, _ in families))
        memory_mb = round(sum(sizes), 1) if sizes else None
        groups.append(Group(program, classification, action, len(families), memory_mb, names, families[0][1].reason))
    return tuple(
        sorted(groups, key=lambda group: (ORDER_OF_ACTIONS[group.recommended_action], -(group.memory_mb or 0)))
    )


def merge_verifications(stamp: Stamp, hosts: Sequence[HostVerified], asked: Iterable[str]) -> FleetVerified:
    """The status covers the hosts that were asked: one that had no plan has nothing to verify."""
    replies = {host.host: host.verify for host in hosts if host.verify}
    statuses = {name: replies[name].verification.overall_status if name in replies else "failed" for name in asked}
    unverified = [name for name, status in statuses.items() if status != "success"]
    overall: Literal["success", "partial", "failed"] = "success"
    if unverified:
        overall = "failed" if set(statuses.values()) == {"failed"} else "partial"
    summary = FleetVerifySummary(
        **count_hosts(hosts),
        overall_status=overall,
        outcomes=dict(Counter(each.outcome for reply in replies.values() for each in reply.action_outcomes)),
        memory_freed_mb=round(sum(reply.resource_summary.memory_freed_mb for reply in replies.values()), 1),
    )
    error = trouble_on(unverified, "Not verified", "See each host's outcomes or error.") if unverified else None
    return FleetVerified(**stamp, summary=summary, hosts=tuple(hosts), error=error)
