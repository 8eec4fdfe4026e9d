"""The fleet-wide limit on kills: what has been spent, and how far down its plan a host may go.

A host is sent `--limit N`, the top N of its stored plan. Sending `--max-kills` would override its own limit.
"""

from collections.abc import Collection, Iterable

from process_triage.fleet.answers import Answer
from process_triage.model.fleet import FleetSession, HostRecord, PlannedKill
from process_triage.model.outcomes import Applied

COUNTED, UNFINISHED = ("sent", "killed"), ("pending", "sent")


def counted(session: FleetSession) -> int:
    """A kill whose answer was lost may have happened, so it counts."""
    return sum(kill.fate in COUNTED for record in session.hosts.values() for kill in record.kills)


def share_out(session: FleetSession, hosts: Iterable[str], max_kills: int) -> dict[str, int]:
    """N for each host that has work which the limit allows, first come first served."""
    left, depths = max_kills - counted(session), {}
    for host in hosts:
        for depth, kill in enumerate(session.hosts[host].kills, start=1):
            if kill.fate == "pending":
                if left <= 0:
                    break
                left -= 1
            if kill.fate in UNFINISHED:
                depths[host] = depth
    return depths


def reserve(record: HostRecord, depth: int) -> list[PlannedKill]:
    """Counts the kills before they are sent. Returns those that were not counted already."""
    fresh = [kill for kill in record.kills[:depth] if kill.fate == "pending"]
    for kill in fresh:
        kill.fate = "sent"
    return fresh


def settle(record: HostRecord, fresh: Collection[PlannedKill], answer: Answer[Applied]) -> None:
    """Gives back only what this run reserved and certainly did not signal."""
    results = {result.target.start_id: result for result in answer.reply.results} if answer.reply else {}
    reserved = {kill.target.start_id for kill in fresh}
    for kill in record.kills:
        result, is_fresh = results.get(kill.target.start_id), kill.target.start_id in reserved
        if result is None:
            if is_fresh and not answer.may_have_acted:
                kill.fate = "pending"
        elif result.outcome == "success":
            kill.fate = "killed"
        elif result.outcome == "skipped" and result.verification.process_exited and result.gate is None:
            if kill.fate == "sent":
                kill.fate = "gone" if is_fresh else "killed"
        elif result.outcome == "skipped" and is_fresh:
            kill.fate = "pending"
