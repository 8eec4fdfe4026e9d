"""`verify`: what became of each target, from the machine as it is now."""

import time
from collections.abc import Sequence

from process_triage.context import Context, stamp
from process_triage.host import HOST
from process_triage.judge.gates import ENDING_ACTIONS
from process_triage.model.candidate import Member, target_of
from process_triage.model.errors import ErrorCode, TriageError, problem
from process_triage.model.outcomes import (
    ActionOutcome,
    ResourcesFreed,
    ResourceSummary,
    VerificationStatus,
    Verified,
    VerifyOutcome,
    memory_mb,
)
from process_triage.model.replies import iso_time
from process_triage.model.snapshot import Identity, Process, start_id_of
from process_triage.store import locks
from process_triage.store.journal import Entry
from process_triage.workflow.apply.jobs import REMOVING_ACTIONS
from process_triage.workflow.own_command import resume_command

POLL_S = 0.1
START_TIME_PRECISION_S = 0.01
GOOD_OUTCOMES = ("confirmed_dead", "confirmed_stopped", "confirmed", "pid_reused")


def verify(context: Context, session_id: str, *, settle_s: float) -> Verified:
    store, requested_at = context.store, time.time()
    store.sessions.require(session_id)
    HOST.machine()
    entries = _latest_attempts(store.journal.session_entries(session_id))
    with locks.running_on(store.sessions.folder(session_id)):
        comebacks = _watch_for_comebacks([entry for entry in entries if entry.order.action in ENDING_ACTIONS], settle_s)
        held_ports = (
            HOST.listening_ports() if any(entry.order.candidate.evidence.host_ports for entry in entries) else ()
        )
        outcomes = [_outcome_of(context, entry, comebacks.get(entry.id), held_ports) for entry in entries]
        verified = _sum_up(context, session_id, entries, outcomes, requested_at)
        try:
            if outcomes:
                store.sessions.save_verified(session_id, verified)
            context.log(session_id, "verified", overall_status=verified.verification.overall_status)
        except TriageError as error:
            context.warn(f"The verification was not saved. {error}")
            verified = _sum_up(context, session_id, entries, outcomes, requested_at)
    return verified


def _latest_attempts(entries: Sequence[Entry]) -> list[Entry]:
    """What was skipped or refused was not applied, and a later action on a target replaces an earlier one."""
    tried = (entry for entry in entries if entry.members or entry.result is None or entry.result.outcome != "skipped")
    return list({entry.order.candidate.start_id: entry for entry in tried}.values())


def _members(entry: Entry) -> Sequence[Member]:
    return entry.members or entry.order.candidate.members


def _watch_for_comebacks(entries: list[Entry], settle_s: float) -> dict[int, int]:
    """For each entry whose program has come back, the newcomer's PID."""
    machine, deadline = HOST.machine(), time.monotonic() + settle_s
    watched = [
        entry
        for entry in entries
        if entry.begun_uptime_s and entry.order.candidate.start_id.startswith(machine.boot_id)
    ]
    begun_s = {entry.id: (entry.begun_uptime_s or 0) - START_TIME_PRECISION_S for entry in watched}
    earliest_s = min(begun_s.values(), default=0)
    own = {member.start_id for entry in entries for member in _members(entry)}
    too_old: set[int] = set()
    comebacks: dict[int, int] = {}
    while watched:
        pids = set(HOST.pids()) - {machine.observer_pid}
        rows = [process for pid in pids - too_old if (process := HOST.process(pid))]
        young = {row.pid: row for row in rows if row.started_uptime_s > earliest_s and not row.is_zombie}
        too_old = pids - young.keys()
        for pid, identity in HOST.identities(young.values()).items():
            for entry in watched:
                is_new = (
                    young[pid].started_uptime_s > begun_s[entry.id]
                    and start_id_of(young[pid], machine.boot_id) not in own
                )
                if is_new and _is_the_same_program(entry, young[pid], identity):
                    comebacks.setdefault(entry.id, pid)
        watched = [entry for entry in watched if entry.id not in comebacks]
        if time.monotonic() >= deadline:
            break
        time.sleep(POLL_S)
    return comebacks


def _is_the_same_program(entry: Entry, process: Process, identity: Identity) -> bool:
    candidate = entry.order.candidate
    is_same = " ".join(identity.argv or ()) == candidate.cmd_full and identity.uid == candidate.uid
    in_same_place = identity.cwd == candidate.evidence.cwd or candidate.supervisor.detected
    return is_same and in_same_place and process.pid != candidate.pid


def _outcome_of(context: Context, entry: Entry, comeback: int | None, held_ports: Sequence[int]) -> ActionOutcome:
    candidate, action, members = entry.order.candidate, entry.order.action, _members(entry)
    is_there = HOST.find if action == "reap" else HOST.is_alive
    left = [member for member in members if is_there(member.start_id)]
    outcome, note = _judge_survivors(context, entry, left) if left else _judge_absence(entry, comeback)
    left_ids = {member.start_id for member in left}
    freed = [member for member in members if member.start_id not in left_ids and not comeback]
    took_s = entry.ended_uptime_s - entry.begun_uptime_s if entry.ended_uptime_s and entry.begun_uptime_s else None
    died_in_time = not left and action in REMOVING_ACTIONS and entry.result and entry.result.outcome == "success"
    return ActionOutcome(
        target=target_of(candidate),
        action=action,
        outcome=outcome,
        time_to_death_ms=round(took_s * 1000) if died_in_time and took_s is not None and took_s >= 0 else None,
        resources_freed=ResourcesFreed(
            memory_mb(freed),
            () if left else tuple(port for port in candidate.evidence.host_ports if port not in held_ports),
        ),
        note=note,
    )


def _judge_survivors(context: Context, entry: Entry, left: list[Member]) -> tuple[VerifyOutcome, str | None]:
    action, pids = entry.order.action, ", ".join(str(member.pid) for member in left[:10])
    start_ids = [member.start_id for member in left]
    if action == "pause" and all(map(HOST.is_stopped, start_ids)):
        return "confirmed_stopped", None
    if action == "resume" and not any(map(HOST.is_stopped, start_ids)):
        return "confirmed", None
    if action == "throttle" and all(map(HOST.is_throttled, start_ids)):
        return "confirmed", None
    killed = {
        each.start_id
        for each in context.store.journal.signals(entry.id)
        if (each.name, each.result) == ("KILL", "sent")
    }
    is_dying = (start_id in killed or ((row := HOST.find(start_id)) and row.is_exiting) for start_id in start_ids)
    if action in ENDING_ACTIONS and all(is_dying):
        return "timeout", f"Still dying: PID {pids}."
    return "still_running", f"Still there: PID {pids}."


def _judge_absence(entry: Entry, comeback: int | None) -> tuple[VerifyOutcome, str | None]:
    candidate = entry.order.candidate
    if comeback and candidate.supervisor.detected:
        return "cascaded", f"{candidate.supervisor.type} started it again as PID {comeback}. Use --action stop."
    if comeback:
        return "respawned", f"It came back as PID {comeback}. See who starts it: pt why {comeback}"
    if HOST.process(candidate.pid) and not HOST.find(candidate.members[0].start_id):
        return "pid_reused", "Its number now belongs to another process."
    return "confirmed_dead", None


def _sum_up(
    context: Context, session_id: str, entries: list[Entry], outcomes: list[ActionOutcome], requested_at: float
) -> Verified:
    bad = [each for each in outcomes if each.outcome not in GOOD_OUTCOMES]
    error = None
    if bad:
        first = f"PID {bad[0].target.pid}: {bad[0].outcome}. {bad[0].note}"
        message = f"{len(bad)} of {len(outcomes)} actions did not work. {first}"
        is_unfinished = any(entry.result is None for entry in entries)
        resume = resume_command(context.config_path, session_id)
        remedy = f"Finish it: {resume}" if is_unfinished else "Make a new plan."
        error = problem(ErrorCode.ACTION_FAILED, message, remedy)
    expected = [member for entry in entries if entry.order.action in REMOVING_ACTIONS for member in _members(entry)]
    return Verified(
        **stamp("verify", session_id),
        verification=VerificationStatus(
            iso_time(requested_at),
            iso_time(time.time()),
            "success" if not bad else "failed" if len(bad) == len(outcomes) else "partial",
        ),
        action_outcomes=tuple(outcomes),
        resource_summary=ResourceSummary(
            round(sum(each.resources_freed.memory_mb or 0 for each in outcomes), 1), memory_mb(expected) or 0.0
        ),
        error=error,
        warnings=tuple(context.warnings),
    )
