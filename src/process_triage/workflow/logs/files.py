"""What the search for logs asks of processes and files. Each answer is kept, since many processes share one log."""

import time

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.judge.logs import recognition
from process_triage.judge.view import View
from process_triage.model.logs import Excerpt, OutputPlace
from process_triage.model.snapshot import Descriptor, Identity
from process_triage.redact import redact_text

MOST_FILES_TRIED = 32


def started_at(view: View, pid: int) -> float:
    return time.time() - (HOST.precise_uptime_s() - view.table[pid].started_uptime_s)


def described(place: OutputPlace, route: str) -> OutputPlace:
    return replace(place, label=place.label + redact_text(route))


class Files:
    """Every method can block."""

    def __init__(self) -> None:
        self._descriptors: dict[int, tuple[Descriptor, ...]] = {}
        self._identities: dict[int, Identity] = {}
        self._excerpts: dict[tuple[object, ...], Excerpt | None] = {}

    def held_by(self, view: View, pid: int) -> tuple[Descriptor, ...]:
        if view.can_see(pid):
            return view.descriptors(pid)
        if pid not in self._descriptors:
            self._descriptors[pid] = HOST.descriptors(view.table[pid]) or ()
        return self._descriptors[pid]

    def identity(self, view: View, pid: int) -> Identity:
        if pid in view.snapshot.identities:
            return view.identity(pid)
        if pid not in self._identities:
            self._identities[pid] = HOST.identities([view.table[pid]]).get(pid, Identity())
        return self._identities[pid]

    def excerpt(self, place: OutputPlace) -> Excerpt | None:
        if place.key not in self._excerpts:
            self._excerpts[place.key] = HOST.read_excerpt(place)
        return self._excerpts[place.key]

    def is_text(self, place: OutputPlace) -> bool:
        return (excerpt := self.excerpt(place)) is not None and recognition.is_text(excerpt)

    def is_log(self, path: str, place: OutputPlace) -> bool:
        return (excerpt := self.excerpt(place)) is not None and recognition.is_log(path, excerpt, time.time())
