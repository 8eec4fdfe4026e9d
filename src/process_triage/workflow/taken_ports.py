"""Finds the port that a dying child wanted, and who holds it. Not every program says which port is in use."""

import re
from collections.abc import Iterator
from itertools import islice

from process_triage.host import HOST
from process_triage.host.watchdog import read_each
from process_triage.judge.stuck.repeats import crash_of
from process_triage.judge.stuck.waits import Observed

MOST_PORTS_TRIED, MOST_FILES_READ = 6, 6
NUMBER = re.compile(r"(?<![\w.])\d{2,5}(?![\w.])")
SCRIPT_OR_SETTINGS = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:sh|py|[cm]?js|ts|rb|conf|ini|toml|ya?ml)\b")


def taken_port(seen: Observed) -> tuple[int, int] | None:
    """With its holder."""
    if (crash := crash_of(seen)) is None or "address_in_use" not in crash.kinds:
        return None
    if found := _first_held(seen, crash.port_hints):
        return found
    in_use = set(HOST.listening_ports())
    for text in read_each([seen.pid], lambda _: list(_instructions(seen))).get(seen.pid, ()):
        # Of several ports, the others may be those of its database or its upstream.
        if len(named := in_use.intersection(map(int, NUMBER.findall(text)))) == 1:
            return _first_held(seen, tuple(named))
    return None


def _first_held(seen: Observed, ports: tuple[int, ...]) -> tuple[int, int] | None:
    view = seen.view
    for port in ports[:MOST_PORTS_TRIED]:
        holders = (pid for pid in HOST.listeners(port, seen.pid) or () if pid in view.table and pid != seen.pid)
        if holder := min(holders, key=view.seniority, default=None):
            return port, holder
    return None


def _instructions(seen: Observed) -> Iterator[str]:
    """The commands, then the scripts and settings that they name, and so on."""
    view = seen.view
    texts = [" ".join(view.identity(pid).argv or ()) for pid in (*seen.children, seen.pid)]
    texts.append(view.shell_text(seen.pid) or "")
    paths: list[str] = []
    for text in texts:
        yield text
        named = [view.program(seen.pid).script or "", *SCRIPT_OR_SETTINGS.findall(text)]
        new = (path for path in dict.fromkeys(named) if path and path not in paths)
        for path in list(islice(new, MOST_FILES_READ - len(paths))):
            paths.append(path)
            texts.append(HOST.read_named_file(seen.process, path) or "")
