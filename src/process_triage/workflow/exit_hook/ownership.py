"""Did this very agent start a family? Its folder says nothing about that."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from process_triage.judge.launchers import origin_of
from process_triage.judge.markers import Mark, Markers
from process_triage.judge.runs import Claim
from process_triage.judge.selection import NO_FILTER, select
from process_triage.model.candidate import Candidate
from process_triage.store.hook_files import Note

# Gemini CLI runs each command in a session of its own, and records the leader's PID with the result.
SHELL_RECORD = re.compile(rb"(?:Process Group PGID|Command moved to background \(PID): (\d{1,9})")


def shells_in(transcript: bytes) -> set[int]:
    return set(map(int, SHELL_RECORD.findall(transcript)))


def is_its_own(family: Candidate, note: Note, markers: Markers, shells: Collection[int]) -> bool:
    if family.start_id in note.started:
        return True
    view = markers.view
    marks = origin_of(markers, [member.pid for member in family.members], Claim()).marks
    marks = tuple(mark for mark in marks if mark.launcher.kind == "agent")
    if note.session_id and any(mark.id == note.session_id for mark in marks):
        return True
    # A number names this agent only in its own PID namespace, and only since it began.
    top = view.table[family.pid]
    if top.start_stamp >= note.start_stamp and not view.identity(family.pid).inner_pids:
        if any(set(mark.pids).intersection(note.pids) for mark in marks):
            return True
        if top.sid in shells and any(mark.launcher.name == note.agent for mark in marks):
            return True
    return _is_unclaimed_in(family, note.folder, marks)


def _is_unclaimed_in(family: Candidate, folder: str | None, marks: Sequence[Mark]) -> bool:
    """Only for a hook that was given a folder, which is how an agent that leaves no marks is served."""
    if folder is None or any(mark.pids for mark in marks):
        return False
    return bool(select([family], replace(NO_FILTER, cwd=folder)))
