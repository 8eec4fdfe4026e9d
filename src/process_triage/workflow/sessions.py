"""What the state folder says about each session: `sessions` and `tail`."""

import os
import shlex
import time
from collections import Counter
from collections.abc import Iterator

from process_triage.context import Context, open_context, stamp
from process_triage.model.bundle import SessionRecord
from process_triage.model.candidate import target_of
from process_triage.model.outcomes import Applied, summary_of
from process_triage.model.replies import (
    GATES,
    Event,
    PlannedAction,
    Sessions,
    SessionState,
    SessionStatus,
    Unfinished,
    iso_time,
    make_stamp,
)
from process_triage.options import valid_text
from process_triage.store import database, events, locks, paths
from process_triage.store.sessions import DAY_S, SessionRow

FOLLOW_POLL_S = 0.1


def sessions(context: Context, session_id: str | None = None, *, prune: bool = False) -> Sessions:
    stored = context.store.sessions
    pruned = len(stored.prune()) if prune else None
    rows = stored.all() if session_id is None else [stored.require(session_id)]
    found = tuple(_status(context, row) for row in rows)
    return Sessions(
        **stamp("sessions", session_id),
        warnings=tuple(context.warnings),
        sessions=found,
        session=None if session_id is None else found[0],
        pruned=pruned,
    )


def session_ids() -> list[str]:
    """Newest first. Creates no state folder."""
    if not os.path.exists(os.path.join(paths.data_folder(), database.FILE_NAME)):
        return []
    with open_context() as context:
        return [row.id for row in context.store.sessions.all()]


def _status(context: Context, row: SessionRow) -> SessionStatus:
    journal, folder = context.store.journal, context.store.sessions.folder(row.id)
    # Asked on both sides of the read, so that a run which starts or ends meanwhile is not taken for an interrupted one.
    was_running = locks.is_running(folder)
    runs = journal.runs(row.id)
    entries = [entry for run in runs for entry in journal.entries(run.id)]
    is_unfinished = any(run.finished_at is None for run in runs)
    state: SessionState = "planned" if row.summary else "snapshot"
    if is_unfinished:
        state = "running" if was_running or locks.is_running(folder) else "interrupted"
    elif runs:
        state = "verified" if row.is_verified else "applied"
    outcomes = Counter(entry.result.outcome for entry in entries if entry.result)
    return SessionStatus(
        session_id=row.id,
        state=state,
        created_at=iso_time(row.created_at),
        expires_at=iso_time(min(row.created_at + context.config.retention_days * DAY_S, 2.0**37)),  # in year 6325
        candidates_found=row.summary.candidates_found if row.summary else None,
        kill_recommended=row.summary.kill_recommended if row.summary else None,
        successful=outcomes["success"],
        skipped=outcomes["skipped"],
        failed=outcomes["failed"],
        remaining=tuple(
            Unfinished(target_of(entry.order.candidate), entry.order.action, started=entry.state == "begun")
            for entry in entries
            if entry.state != "done"
        ),
        resumable=state == "interrupted",
        next_command=_next_command(row, state, context.config_path),
    )


def _next_command(row: SessionRow, state: SessionState, config_path: str | None) -> str | None:
    has_kills = row.summary and row.summary.kill_recommended
    words = {
        "snapshot": "plan --session {}",
        "planned": "apply --session {} --recommended --dry-run" if has_kills else None,
        "running": "tail --session {} --follow",
        "interrupted": "apply --session {} --resume",
        "applied": "verify --session {}",
    }.get(state)
    config = f" --config {shlex.quote(os.path.abspath(config_path))}" if config_path else ""  # for its protections
    return words and valid_text(f"pt agent {words.format(row.id)}{config}")


def preview_resume(context: Context, session_id: str) -> Applied:
    """`--resume --dry-run`: what is left, with nothing touched."""
    left = _status(context, context.store.sessions.require(session_id)).remaining
    return Applied(
        **stamp("apply", session_id),
        warnings=("This lists what is left. The gates are checked when the run is resumed.",) if left else (),
        dry_run=True,
        results=(),
        summary=summary_of(()),
        actions=tuple(PlannedAction(each.target, each.action, 1, GATES) for each in left),
    )


def tail(context: Context, session_id: str, *, follow: bool = False) -> Iterator[Event]:
    """The session's events. Following ends when no command is running on it."""
    context.store.sessions.require(session_id)
    folder, offset_bytes = context.store.sessions.folder(session_id), 0
    while True:
        has_more = follow and locks.is_running(folder)  # asked before reading, so that the last events are not missed
        batch, offset_bytes = events.read_events(folder, offset_bytes)
        yield from batch
        if not has_more:
            return
        time.sleep(FOLLOW_POLL_S)


def stored_record(context: Context, session_id: str) -> SessionRecord:
    stored, journal = context.store.sessions, context.store.journal
    row, snapshot, runs = stored.require(session_id), stored.snapshot(session_id), journal.runs(session_id)
    host_id, applied = snapshot.machine.host_id, None
    if runs:
        results = tuple(entry.result for entry in journal.session_entries(session_id) if entry.result)
        left = _status(context, row).remaining
        applied = Applied(
            **make_stamp("apply", session_id, runs[-1].finished_at or runs[-1].started_at, host_id),
            warnings=tuple(
                f"Not finished: {each.action} {each.target.cmd_short} (PID {each.target.pid})." for each in left
            ),
            dry_run=False,
            results=results,
            summary=summary_of(results),
        )
    return SessionRecord(
        session_id=session_id,
        host_id=host_id,
        created_at=iso_time(row.created_at),
        snapshot=snapshot,
        plan=stored.plan(session_id),
        applied=applied,
        verified=stored.verified(session_id),
        events=tuple(tail(context, session_id)),
    )
