"""`pt fleet plan` and `pt fleet verify`."""

import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from process_triage.context import stamp
from process_triage.fleet import transport
from process_triage.fleet.answers import Answer, read_answer
from process_triage.fleet.merge import merge_plans, merge_verifications
from process_triage.model.candidate import target_of
from process_triage.model.fleet import (
    FleetPlan,
    FleetSession,
    FleetVerified,
    HostPlan,
    HostRecord,
    HostVerified,
    Kill,
    Reach,
)
from process_triage.model.outcomes import Verified
from process_triage.store.fleet_sessions import FleetSessions
from process_triage.store.sessions import new_session_id


def agent_command(reach: Reach, verb: str, *arguments: str) -> list[str]:
    """Ansible only stops waiting for a slow host; `--timeout` makes pt stop there too."""
    return ["agent", verb, *arguments, "--timeout", f"{reach.host_timeout_s:f}"]


def plan(sessions: FleetSessions, reach: Reach, pattern: str, selection_flags: Sequence[str]) -> FleetPlan:
    outputs, warnings = transport.run_everywhere(reach, pattern, agent_command(reach, "plan", *selection_flags))
    reply = merge_plans(stamp("fleet-plan", new_session_id(time.time())), outputs, warnings)
    sessions.prune()
    sessions.save(session_of(reply, reach))
    return reply


def session_of(reply: FleetPlan, reach: Reach) -> FleetSession:
    return FleetSession(str(reply.session_id), time.time(), reach, {host.host: _record(host) for host in reply.hosts})


def _record(host: HostPlan) -> HostRecord:
    if host.plan is None:
        return HostRecord(host.status, host.error)
    kills = [Kill(target_of(each)) for each in host.plan.candidates if each.recommended_action == "kill"]
    return HostRecord(host.status, None, host.plan.session_id, kills)


def verify(session: FleetSession, reach: Reach, settle_s: float) -> FleetVerified:
    asked = [name for name, record in session.hosts.items() if record.status == "ok"]
    answers = verify_on(session, reach, asked, settle_s)
    hosts = [
        HostVerified(name, answer.status, answer.reply, answer.error)
        if (answer := answers.get(name))
        else HostVerified(name, record.status, None, record.error)
        for name, record in session.hosts.items()
    ]
    return merge_verifications(stamp("fleet-verify", session.session_id), hosts, asked)


def verify_on(
    session: FleetSession, reach: Reach, hosts: Iterable[str], settle_s: float
) -> dict[str, Answer[Verified]]:
    patient = replace(reach, host_timeout_s=reach.host_timeout_s + settle_s)
    commands = {
        name: agent_command(patient, "verify", f"--session={session.hosts[name].session_id}", f"--settle={settle_s:f}")
        for name in hosts
    }
    return {name: read_answer(output, Verified) for name, output in transport.run_on(patient, commands).items()}
