"""Follows a pipe, a socket pair or a terminal one step, to the file that its reader writes."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice

from msgspec.structs import replace

from process_triage.host import HOST
from process_triage.judge.logs import mentions, recognition
from process_triage.judge.programs import catalog_of
from process_triage.judge.stuck.waits import with_descendants
from process_triage.judge.view import View
from process_triage.model.logs import OutputPlace
from process_triage.model.snapshot import Descriptor
from process_triage.workflow.logs.files import MOST_FILES_TRIED, Files, described, started_at

# What these write is what they read.
COPIERS = frozenset(("tee", "cat", "ts", "script", "sed", "grep", "awk", "gawk", "mawk"))
COPIERS |= {"svlogd", "multilog", "s6-log", "tinylog", "rotatelogs", "cronolog"}
PM2_VARIABLES = {1: "pm_out_log_path", 2: "pm_err_log_path"}
SUPERVISORD_VARIABLES = ("SUPERVISOR_PROCESS_NAME", "SUPERVISOR_GROUP_NAME")
MOST_READERS = 4
MOST_INCLUDED_CONFIGS = 200
COPY_DELAY_S = 5.0  # a reader may flush only now and then
START_PRECISION_S = 0.02


class Relays:
    """Every method can block."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._configs: dict[int, dict[str, dict[str, str]]] = {}

    def file_behind(self, view: View, pid: int, stream: Descriptor) -> OutputPlace | None:
        found = (self._written_by(view, pid, stream, reader) for reader in self._readers(view, pid, stream))
        return next(filter(None, found), None)

    def supervised_logs(self, view: View, supervisord: int) -> Iterator[str]:
        """The paths of its programs' logs, which it has open only while a program runs."""
        sections = self._config_of(view, supervisord)
        for name in (each.removeprefix("program:") for each in sections if each.startswith("program:")):
            for channel in ("stderr", "stdout"):
                pattern = mentions.supervised_log_glob(sections, name, name, channel)
                folder = sections.get("supervisord", {}).get("childlogdir", "/tmp") if "---" in pattern else "."
                pattern = folder + pattern[1:] if pattern.startswith("*/") else pattern
                yield from HOST.list_named_files(view.table[supervisord], pattern)

    def _readers(self, view: View, pid: int, stream: Descriptor) -> list[int]:
        if stream.kind == "terminal":
            number = stream.path.rpartition("/")[2]
            leader = view.table.get(view.table[pid].sid)
            # Whoever made a terminal started the process on it, or its session's leader.
            makers = dict.fromkeys((view.table[pid].ppid, leader.ppid if leader else 0))
            return [
                maker
                for maker in makers
                if maker in view.table and maker != view.snapshot.machine.observer_pid
                if any(
                    each.keeps_tty and str(os.minor(each.keeps_tty)) == number
                    for each in self._files.held_by(view, maker)
                )
            ]
        if stream.kind == "fifo":
            parent = view.table[pid].ppid
            nearby = [*view.living_children(pid), parent, *view.living_children(parent)]
            copiers = (each for each in nearby if each in view.table and view.table[each].comm in COPIERS)
            return [
                copier
                for copier in islice(copiers, MOST_FILES_TRIED)
                if any(
                    each.readable and (each.path, each.inode) == (stream.path, stream.inode)
                    for each in self._files.held_by(view, copier)
                )
            ]
        peers = view.peers(stream) if stream.kind in ("pipe", "unix") else ()
        others = [
            peer for peer in peers if peer in view.table and peer not in (pid, view.snapshot.machine.observer_pid)
        ]
        return sorted(others, key=lambda peer: view.table[peer].comm not in COPIERS)[:MOST_READERS]

    def _written_by(self, view: View, pid: int, stream: Descriptor, reader: int) -> OutputPlace | None:
        name = view.table[reader].comm
        written = [each for each in self._files.held_by(view, reader) if each.kind == "file" and each.writable]
        if name in COPIERS:
            copies = [each for each in written if each.fd != 2 and not each.path.endswith("/lock")]
            place = self._first_text(view, reader, sorted(copies, key=lambda each: each.fd < 3))
        elif (assigned := self._assigned(view, pid, stream, reader, written)) is not None:
            place = self._first_text(view, reader, assigned)
        elif _is_its_own_collector(view, pid, reader):
            place = self._first_text(view, reader, [each for each in written if _is_plainly_a_log(each)])
        else:
            place = self._likely_copy(view, pid, stream, reader, written)
            route = f", written by {name} (PID {reader}), which reads its output"
            return place and described(replace(place, is_guess=True), route)
        return place and described(place, f" through {name} (PID {reader})")

    def _first_text(self, view: View, reader: int, held: Sequence[Descriptor]) -> OutputPlace | None:
        places = (HOST.locate_open_file(view.table[reader], each.fd) for each in held[:MOST_FILES_TRIED])
        return next((place for place in places if place and self._files.is_text(place)), None)

    def _assigned(
        self, view: View, pid: int, stream: Descriptor, reader: int, written: Sequence[Descriptor]
    ) -> list[Descriptor] | None:
        """The file that a supervisor keeps for this stream. None if the reader is no supervisor that pt knows."""
        name = view.table[reader].comm
        if name.startswith("PM2"):
            path = (HOST.environment(pid, PM2_VARIABLES.values()) or {}).get(PM2_VARIABLES[stream.fd])
            return [each for each in written if each.path == path]
        if "supervisord" not in catalog_of(()).identify(name, self._files.identity(view, reader)).names:
            return None
        # A process that sets its title has overwritten its environment, but the wrapper that started it has not.
        found = (HOST.environment(each, SUPERVISORD_VARIABLES) for each in (pid, *islice(view.ancestors(pid), 2)))
        variables = next(filter(None, found), {})
        process, group = (variables.get(variable, "") for variable in SUPERVISORD_VARIABLES)
        stdout = view.stdio(pid, 1)
        channel = "stdout" if stdout and stdout.inode == stream.inode else "stderr"
        pattern = mentions.supervised_log_glob(self._config_of(view, reader), process, group, channel)
        matching = [each for each in written if fnmatchcase(each.path, pattern)]
        if pattern in ("/dev/stdout", "/dev/fd/1"):
            return [each for each in written if each.fd == 1]
        return matching if len({each.path for each in matching}) == 1 else []

    def _config_of(self, view: View, supervisord: int) -> dict[str, dict[str, str]]:
        if supervisord not in self._configs:
            process, sections = view.table[supervisord], {}
            for path in mentions.supervisord_config(self._files.identity(view, supervisord).argv or ()):
                if sections := mentions.parse_sections(HOST.read_named_file(process, path) or ""):
                    here = os.path.dirname(path)
                    globs = sections.get("include", {}).get("files", "").replace("%(here)s/", "").split()
                    included = (
                        one for each in globs for one in HOST.list_named_files(process, os.path.join(here, each))
                    )
                    for each in islice(included, MOST_INCLUDED_CONFIGS):
                        sections |= mentions.parse_sections(HOST.read_named_file(process, each) or "")
                    break
            self._configs[supervisord] = sections
        return self._configs[supervisord]

    def _likely_copy(
        self, view: View, pid: int, stream: Descriptor, reader: int, written: Sequence[Descriptor]
    ) -> OutputPlace | None:
        """Nothing proves that an unknown program copies. It must have one file that fits, written at the right time."""
        present = [each for each in written if each.far_end == "live" and recognition.may_be_log(each)]
        opened = {each.path: each for each in present if each.fd > 2}
        fitting = _narrowed(list(opened.values()), view, pid, stream) or [each for each in present if each.fd == 1]
        if len(fitting) != 1 or not (place := self._first_text(view, reader, fitting)):
            return None
        outer = view.table[reader].ppid
        if stream.kind == "terminal" and fitting[0].fd == 1:
            # A test runner makes terminals too, and its inherited output is no copy of them.
            theirs = self._files.held_by(view, outer) if outer in view.table else ()
            if not any(each.fd == 1 and each.inode != fitting[0].inode for each in theirs):
                return None
        # The next stage of a pipeline usually writes results, while a parent usually passes messages on.
        if reader not in view.ancestors(pid) and not self._files.is_log(fitting[0].path, place):
            return None
        return place if _was_written_after_it_spoke(view, pid, place, is_readers_stdout=fitting[0].fd == 1) else None


def _is_plainly_a_log(held: Descriptor) -> bool:
    return held.fd > 2 and recognition.may_be_log(held) and recognition.is_log_name(held.path)


def _is_its_own_collector(view: View, pid: int, reader: int) -> bool:
    """A copy of the program that was forked to write the log for all the others, as PostgreSQL's is."""
    process, collector = view.table[pid], view.table[reader]
    is_relative = collector.ppid == pid or (collector.ppid == process.ppid and process.forked_without_exec)
    return is_relative and collector.forked_without_exec and collector.comm == process.comm


def _narrowed(files: list[Descriptor], view: View, pid: int, stream: Descriptor) -> list[Descriptor]:
    """Of several files, those named after the process, and then those named for the stream."""
    program = view.program(pid)
    words = {os.path.basename(word).partition(".")[0].lower() for word in (program.script or "", *program.names[:2])}
    named = [each for each in files if words & set(re.findall(r"[a-z0-9]+", os.path.basename(each.path).lower()))]
    files = named or files
    stdout = view.stdio(pid, 1)
    is_stderr = stdout is None or stdout.inode != stream.inode
    return [each for each in files if recognition.is_for_errors(each.path) == is_stderr] or files


def _was_written_after_it_spoke(view: View, pid: int, place: OutputPlace, *, is_readers_stdout: bool) -> bool:
    """A file that was last written before the process started, or long after it last ran, ends in another's words."""
    members = [view.details(member) for member in with_descendants(view, pid)]
    if all(details.counters and details.counters[-1].written_bytes == 0 for details in members):
        return False
    # A parent often prints a line of its own just before it starts a child.
    earliest = started_at(view, pid) + (START_PRECISION_S if is_readers_stdout else -START_PRECISION_S)
    resting_s = min(details.since_last_run_s or 0 for details in members)
    return earliest <= (place.modified_at or 0) <= time.time() - resting_s + COPY_DELAY_S
