"""Who a process is, with its secrets masked."""

import os
from collections.abc import Collection, Iterable, Sequence
from functools import cache

from process_triage.host.linux import any_path, files, namespaces, procfs
from process_triage.host.linux.run_marker import read_marker
from process_triage.host.masking import ALWAYS_READ, is_protected, mask_and_cut, mask_variables
from process_triage.host.watchdog import read_each
from process_triage.model.patterns import checksum
from process_triage.model.snapshot import FIRST_FOLDER, Identity, Process
from process_triage.redact import redact_text

LONGEST_READ_BYTES = 1 << 23  # more than exec allows by default
LONGEST_TITLE_BYTES = procfs.PAGE_BYTES  # the kernel cuts an overwritten command line here


def read_uid(pid: int) -> int | None:
    # The folder's owner would say root for a process that is not dumpable.
    return procfs.number_after(procfs.read(f"{pid}/status"), b"Uid")


def process_of_thread(thread_id: int) -> int | None:
    return procfs.number_after(procfs.read_small(f"{thread_id}/status"), b"Tgid")


def read_environment(pid: int, names: Collection[str]) -> dict[str, str] | None:
    environ = procfs.read(f"{pid}/environ", LONGEST_READ_BYTES)
    return None if environ is None else procfs.parse_environ(environ, frozenset(map(str.encode, names)))


def read_identities(
    processes: Iterable[Process], protected_patterns: Sequence[str] = (), variables: frozenset[str] = frozenset()
) -> dict[int, Identity]:
    """Without those whose reading blocks."""
    by_pid = {process.pid: process for process in processes}
    return read_each(by_pid, lambda pid: read_identity(by_pid[pid], protected_patterns, variables))


def read_exe(folder: str) -> str | None:
    exe = procfs.read_link(f"{folder}/exe")
    return redact_text(exe.removesuffix(procfs.DELETED_SUFFIX)) if exe else None  # an upgrade deletes it


def read_identity(
    process: Process, protected_patterns: Sequence[str] = (), variables: frozenset[str] = frozenset()
) -> Identity:
    """Of its environment, only `variables` and the supervisors' are read. This can block: use the watchdog."""
    folder = procfs.live_folder(process)
    status = procfs.read(f"{folder}/status")
    cmdline = procfs.read(f"{folder}/cmdline", LONGEST_READ_BYTES)
    environ = procfs.read(f"{folder}/environ", LONGEST_READ_BYTES)
    raw_argv = procfs.parse_cmdline(cmdline or b"")
    argv, argv_is_cut = mask_and_cut(raw_argv)
    exe, cwd = read_exe(folder), procfs.read_link(f"{folder}/cwd")
    cwd_is_deleted = False
    if cwd and cwd.endswith(procfs.DELETED_SUFFIX) and (folder_status := any_path.stat_link(f"{folder}/cwd")):
        cwd_is_deleted = folder_status.st_nlink == 0
        cwd = cwd.removesuffix(procfs.DELETED_SUFFIX) if cwd_is_deleted else cwd
    environment = None if environ is None else mask_variables(procfs.parse_environ(environ, _keys(variables)))
    former_names = _former_names(cwd, (environment or {}).get(FIRST_FOLDER, cwd)) if cwd and cwd_is_deleted else ()
    namespace_pids = procfs.numbers_after(status, b"NSpid")
    is_title_cut = len(raw_argv) == 1 and len(cmdline or b"") == LONGEST_TITLE_BYTES
    has_own_mounts = cwd is not None and namespaces.is_apart(folder, "mnt")
    outer_cwd = namespaces.name_here(folder, cwd) if cwd and has_own_mounts else None
    return Identity(
        uid=procfs.number_after(status, b"Uid"),
        argv=None if cmdline is None else argv,
        argv_is_cut=argv_is_cut,
        exe=exe,
        cwd=redact_text(cwd) if cwd else None,
        cwd_is_deleted=cwd_is_deleted,
        cwd_was_remade=any(files.was_remade(f"{procfs.ROOT}/{folder}/root{name}") for name in former_names),
        cgroup=procfs.parse_cgroup(procfs.read_small(f"{folder}/cgroup") or b""),
        is_namespace_init=namespace_pids[-1:] == [1],
        inner_pids=tuple(namespace_pids[1:]),
        environment=environment,
        matches_protected_pattern=is_protected(protected_patterns, (process.comm, exe or ""), raw_argv, cwd),
        patterns_checked=checksum(protected_patterns) if argv_is_cut and not is_title_cut else None,
        run_id=read_marker(process.pid),
        has_own_network=cwd is not None and namespaces.is_apart(folder, "net"),
        has_own_mounts=has_own_mounts,
        outer_cwd=outer_cwd and redact_text(outer_cwd),
    )


def _former_names(cwd: str, first_folder: str) -> set[str]:
    """The kernel's name follows `mv docs docs.old`, while a server goes on by the path that it started in."""
    return {name for name in (cwd, first_folder) if os.path.dirname(name) == os.path.dirname(cwd)}


@cache
def _keys(variables: frozenset[str]) -> frozenset[bytes]:
    return frozenset(map(str.encode, variables | ALWAYS_READ))
