"""Finds every place where a process's messages end up."""

from collections.abc import Iterator
from itertools import chain, islice

from process_triage.host import HOST
from process_triage.host.watchdog import read_each
from process_triage.judge import containers
from process_triage.judge.logs import mentions, recognition
from process_triage.judge.logs.lines import START_SLACK_S
from process_triage.judge.programs import SHELLS, Program, catalog_of
from process_triage.judge.view import View
from process_triage.model.logs import OutputPlace, Stream
from process_triage.model.snapshot import Descriptor
from process_triage.workflow.logs.files import MOST_FILES_TRIED, Files, described, started_at
from process_triage.workflow.logs.relays import Relays

MOST_OTHER_LOGS = 4
NO_ANSWER = OutputPlace((), "none", "The file system that holds its output does not answer. Check its mounts.")
REDIS_NAMES = ("redis-server", "redis-sentinel", "valkey-server", "keydb-server")
REDIS_LOG_GLOBS = ("*.log", "log/*.log", "logs/*.log", "/var/log/redis/*.log", "/var/log/valkey/*.log")


class Places:
    def __init__(self) -> None:
        self._files = Files()
        self._relays = Relays(self._files)
        self._found: dict[int, list[tuple[Stream, OutputPlace]]] = {}

    def of(self, view: View, pid: int) -> list[tuple[Stream, OutputPlace]]:
        """Its stdout first. No place comes twice."""
        if view.table[pid].is_zombie:
            return [("stdout", OutputPlace((), "none", "It has exited, and its descriptors are closed."))]
        if not view.can_see(pid):
            if place := _container_log(view, pid, None):
                return [("stdout", place)]
            reason = "Its descriptors cannot be read. Run pt as its owner, or as root."
            return [("stdout", OutputPlace((), "none", reason))]
        if pid not in self._found:
            self._found[pid] = self._search(view, pid)
        return self._found[pid]

    def _search(self, view: View, pid: int) -> list[tuple[Stream, OutputPlace]]:
        def search(fd: int | None) -> list[OutputPlace]:
            return [self._stream(view, pid, fd)] if fd else self._other_logs(view, pid)

        found = read_each((1, 2, None), search)
        stdout, stderr = (found.get(fd, [NO_ANSWER])[0] for fd in (1, 2))
        others = [place for place in found.get(None, ()) if place.key != stdout.key]
        # nginx makes its error log its stderr too. Alone, that log is the one to show.
        if stderr.key == stdout.key or (not stdout.key and [place.key for place in others] == [stderr.key]):
            streams: list[tuple[Stream, OutputPlace]] = [("stdout", stdout)]
        else:
            streams = [("stdout", stdout), ("stderr", stderr)]
            others = [place for place in others if place.key != stderr.key]
        return streams + [("other", place) for place in others[:MOST_OTHER_LOGS]]

    def _stream(self, view: View, pid: int, fd: int) -> OutputPlace:
        stream = view.stdio(pid, fd)
        if stream and (kept := _container_log(view, pid, stream)):
            return kept
        place = HOST.locate_output(view.table[pid], stream, view.peers(stream) if stream else (), view.table)
        return (stream and place.kind == "none" and self._relays.file_behind(view, pid, stream)) or place

    def _other_logs(self, view: View, pid: int) -> list[OutputPlace]:
        """The latest written first, after a supervisor's own log, which it opens before its children's."""
        program = catalog_of(()).identify(view.table[pid].comm, self._files.identity(view, pid))
        found: dict[tuple[object, ...], OutputPlace] = {}
        for place in chain(self._open_logs(view, pid), self._named_logs(view, pid, program), self._signed(view, pid)):
            found.setdefault(place.key, place)
        places = list(found.values())
        return places[:1] + sorted(places[1:], key=lambda place: -(place.modified_at or 0))

    def _open_logs(self, view: View, pid: int) -> Iterator[OutputPlace]:
        held = [each for each in view.descriptors(pid) if each.fd > 2 and recognition.may_be_log(each)]
        held.sort(key=lambda each: not recognition.is_log_name(each.path))
        for each in held[:MOST_FILES_TRIED]:
            place = HOST.locate_open_file(view.table[pid], each.fd)
            if place and self._files.is_log(each.path, place):
                yield described(place, ", a log that it has open")

    def _named_logs(self, view: View, pid: int, program: Program) -> Iterator[OutputPlace]:
        process = view.table[pid]
        if program.inline_text or (program.script and not SHELLS.isdisjoint(program.names)):
            script = view.shell_text(pid) or program.inline_text or HOST.read_named_file(process, program.script or "")
            named, route = mentions.in_loops(script or ""), ", where its loop sends a command's output"
        elif "supervisord" in program.names:
            paths = islice(self._relays.supervised_logs(view, pid), MOST_FILES_TRIED)
            named, route = (
                [mentions.Mention(path, is_for_messages=True) for path in paths],
                ", a log that its settings name",
            )
        else:
            named = mentions.in_arguments(self._files.identity(view, pid).argv or ())
            route = ", a log that its arguments name"
        inputs = {each.inode for each in view.descriptors(pid) if each.kind == "file" and not each.writable}
        for path, is_for_messages in islice(dict.fromkeys(named), MOST_FILES_TRIED):
            place = None if recognition.is_data_name(path) else HOST.locate_named_file(process, path)
            if not place or place.inode in inputs or not _was_written_in_life(view, pid, place):
                continue
            if self._files.is_text(place) if is_for_messages else self._files.is_log(path, place):
                yield described(place, route)

    def _signed(self, view: View, pid: int) -> Iterator[OutputPlace]:
        """Redis opens its log for each line, and overwrites the arguments that name it."""
        process = view.table[pid]
        if process.comm not in REDIS_NAMES:
            return
        pids = (pid, *self._files.identity(view, pid).inner_pids)
        paths = (path for pattern in REDIS_LOG_GLOBS for path in HOST.list_named_files(process, pattern))
        for place in filter(None, (HOST.locate_named_file(process, path) for path in islice(paths, MOST_FILES_TRIED))):
            excerpt = self._files.excerpt(place) if _was_written_in_life(view, pid, place) else None
            if excerpt and recognition.is_signed_by(excerpt, pids):
                yield described(place, ", a log whose lines bear its PID")


def _container_log(view: View, pid: int, stream: Descriptor | None) -> OutputPlace | None:
    """An engine keeps what the main process writes, and whoever inherits its streams, but nothing of an `exec`."""
    main = containers.entry_of(view, pid)
    if main is None or not containers.is_main(view, main):
        return None
    if stream is not None:
        is_on_its_terminal = stream.kind == "terminal" and view.table[pid].tty == view.table[main].tty
        if not is_on_its_terminal and view.table[main].ppid not in view.peers(stream):
            return None
    its, address = containers.container_of(view, main), containers.address_of(view, main)
    label = f"the {its.engine} log of {its.label}" if its else ""
    return OutputPlace((address,), "container", label, is_guess=stream is None and pid != main, container=address)


def _was_written_in_life(view: View, pid: int, place: OutputPlace) -> bool:
    return (place.modified_at or 0) >= started_at(view, pid) - START_SLACK_S
