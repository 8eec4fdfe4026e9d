"""Waits for an agent to exit, and ends what it started and a plan marks kill."""

import os
import time
from collections.abc import Collection, Sequence
from contextlib import suppress

from msgspec.structs import replace

from process_triage.context import Context, open_context
from process_triage.host import HOST
from process_triage.judge.markers import Markers
from process_triage.judge.view import View
from process_triage.model.candidate import Candidate
from process_triage.model.outcomes import Result
from process_triage.model.replies import Plan
from process_triage.model.snapshot import pid_of
from process_triage.render.prose import applied_sentence
from process_triage.store import hook_files
from process_triage.store.hook_files import Note
from process_triage.workflow.apply import apply_in_turn, apply_request
from process_triage.workflow.exit_hook import log, log_failure
from process_triage.workflow.exit_hook.ownership import is_its_own, shells_in
from process_triage.workflow.plan import make_plan

VISITS_FADE_S = 65  # the kernel remembers a server's last visitor for a minute
LONGEST_TURN_S = 600
LONGEST_TRANSCRIPT_BYTES = 32 << 20


def clean_up_after(start_id: str, config_path: str | None) -> None:
    pid = pid_of(start_id)
    who = f"PID {pid}"
    try:
        if HOST.is_alive(start_id):
            HOST.wait_for_end(pid)
        if notes := hook_files.take_notes(start_id):
            who = f"{notes[-1].agent or 'agent'} {pid}"
            # An agent often tries its server just before it exits, and that visit must not save it for good.
            if in_use := _clean_up(who, notes, config_path, among=None):
                log(who, f"Looking again in {VISITS_FADE_S} s at what was in use.")
                time.sleep(VISITS_FADE_S)
                _clean_up(who, notes, config_path, among=in_use)
        hook_files.forget_old_notes()
    except Exception as failure:
        log_failure(who, failure)


def _clean_up(who: str, notes: Sequence[Note], config_path: str | None, among: Collection[str] | None) -> set[str]:
    """Gives the start ids of the families that were left only because they are in use."""
    with open_context(config_path) as context:
        plan = make_plan(context, replace(context.config.selection, min_age_s=0, max_candidates=None))
        own = [family for family in _own_families(context, plan, notes) if among is None or family.start_id in among]
        left = [family for family in own if family.recommended_action != "kill"]
        log(who, *(f"left {each.pid} {each.cmd_short} [{each.recommended_action}]: {each.reason}" for each in left))
        if kills := {family.start_id for family in own if family.recommended_action == "kill"}:
            request = apply_request(context, {}, plan.session_id, recommended=True, only_start_ids=kills)
            deadline = time.monotonic() + LONGEST_TURN_S
            applied = apply_in_turn(context, request, gives_up=lambda: time.monotonic() > deadline)
            log(who, *map(_result_line, applied.results), f"{applied_sentence(applied)} Session {plan.session_id}.")
        else:
            log(who, "Nothing to end.")
    return {family.start_id for family in left if {veto.name for veto in family.evidence.vetoes} == {"in_use"}}


def _own_families(context: Context, plan: Plan, notes: Sequence[Note]) -> list[Candidate]:
    markers = Markers(View(context.store.sessions.snapshot(str(plan.session_id)), context.policy(plan.selection)))
    transcripts = {note.transcript for note in notes if note.transcript and note.agent == "gemini"}
    shells = {pid for path in transcripts for pid in shells_in(_end_of(path))}
    return [family for family in plan.candidates if any(is_its_own(family, note, markers, shells) for note in notes)]


def _end_of(path: str) -> bytes:
    with suppress(OSError, ValueError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - LONGEST_TRANSCRIPT_BYTES))
        return file.read(LONGEST_TRANSCRIPT_BYTES)
    return b""


def _result_line(result: Result) -> str:
    word = "killed" if result.outcome == "success" else "refused" if result.gate else result.outcome
    reason = f": {result.error.message} {result.error.recovery_action}" if result.error else ""
    return f"{word} {result.target.pid} {result.target.cmd_short}{reason}"
