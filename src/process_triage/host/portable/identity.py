"""Who a process is, with its secrets masked."""

import os
import re
from collections.abc import Collection, Iterable, Sequence

import psutil

from process_triage.host.masking import ALWAYS_READ, is_protected, mask_and_cut, mask_variables
from process_triage.host.portable.table import ask, or_none, text
from process_triage.host.watchdog import read_each
from process_triage.model.patterns import checksum
from process_triage.model.runs import RUN_VARIABLE
from process_triage.model.snapshot import Identity, Process
from process_triage.redact import redact_text

LONGEST_VALUE = 1024
RUN_ID = re.compile(r"[0-9]{1,9}-([0-9]{1,19})")
WRAPPERS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "npm", "npx", "pnpm", "yarn"))
MOST_NESTED_WRAPPERS = 8


def read_uid(pid: int) -> int | None:
    return ask(pid, lambda handle: handle.uids().real)


def read_environment(pid: int, names: Collection[str]) -> dict[str, str] | None:
    found = ask(pid, _whole_environment)
    return None if found is None else {name: text(found[name][:LONGEST_VALUE]) for name in names if name in found}


def _whole_environment(handle: psutil.Process) -> dict[str, str] | None:
    """macOS shows none for its own programs, nor behind a title. A wrapper passes its own on to its oldest child."""
    for _ in range(MOST_NESTED_WRAPPERS):
        if found := or_none(handle.environ):
            return found
        command = os.path.basename("".join(handle.cmdline()[:1]).partition(" ")[0])
        children = handle.children() if command in WRAPPERS and handle.pid != 1 else []
        if not children:
            break
        handle = min(children, key=lambda child: (child.create_time(), child.pid))
    return None


def read_identities(
    processes: Iterable[Process], protected_patterns: Sequence[str] = (), variables: frozenset[str] = frozenset()
) -> dict[int, Identity]:
    """Without those whose reading blocks."""
    by_pid = {process.pid: process for process in processes}
    return read_each(by_pid, lambda pid: read_identity(by_pid[pid], protected_patterns, variables))


def read_identity(process: Process, protected_patterns: Sequence[str], variables: frozenset[str]) -> Identity:
    """This can block: use the watchdog."""
    pid = process.pid
    words = ask(pid, _arguments)
    exe, cwd = ask(pid, lambda handle: text(handle.exe())), ask(pid, psutil.Process.cwd)
    argv, argv_is_cut = mask_and_cut(words or ())
    environment = read_environment(pid, variables | ALWAYS_READ | {RUN_VARIABLE})
    run_id = RUN_ID.fullmatch((environment or {}).get(RUN_VARIABLE, ""))
    folder = text(cwd) if cwd else None
    return Identity(
        uid=read_uid(pid),
        argv=None if words is None else argv,
        argv_is_cut=argv_is_cut,
        exe=redact_text(exe) if exe else None,
        cwd=redact_text(folder) if folder else None,
        cwd_is_deleted=bool(cwd) and _is_missing(str(cwd)),
        environment=None if environment is None else mask_variables(environment),
        matches_protected_pattern=is_protected(protected_patterns, (process.comm, exe or ""), words or (), folder),
        patterns_checked=checksum(protected_patterns) if argv_is_cut else None,
        run_id=run_id[0] if run_id and int(run_id[1]) <= process.start_stamp else None,
    )


def _arguments(handle: psutil.Process) -> list[str]:
    """A program that writes a title over its arguments leaves empty ones behind it."""
    joined = text("\0".join(handle.cmdline())).rstrip("\0")
    return joined.split("\0") if joined else []


def _is_missing(path: str) -> bool:
    try:
        os.stat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
