"""What this process may do to others: its capabilities, and Yama's limit on tracing."""

import functools
import os

from process_triage.host.linux import procfs

CAP_KILL, CAP_SYS_PTRACE = 5, 19
ONLY_DESCENDANTS, NOBODY = 1, 3  # values of Yama's ptrace_scope


def has_capability(number: int) -> bool:
    _, _, rest = (procfs.read_small("self/status") or b"").partition(b"\nCapEff:")
    return bool(int(rest.split()[0], 16) >> number & 1) if rest else False


def yama_scope() -> int:
    raw = (procfs.read_small("sys/kernel/yama/ptrace_scope") or b"").strip()
    return int(raw) if raw.isdigit() else 0


@functools.cache
def _binding_scope() -> int:
    scope = yama_scope()
    return 0 if 0 < scope < NOBODY and has_capability(CAP_SYS_PTRACE) else scope


def yama_denies(pid: int) -> bool:
    """Ask before copying a descriptor or reading `syscall`: the kernel logs each denial with the target's arguments."""
    scope = _binding_scope()
    if scope == 0 or pid == os.getpid():
        return False
    if scope == NOBODY:
        return True
    if procfs.read_link(f"{pid}/ns/user") != procfs.read_link("self/ns/user"):
        return False  # a user has every capability in a namespace that they made, such as a rootless container's
    return scope != ONLY_DESCENDANTS or not _is_descendant(pid)


def _is_descendant(pid: int) -> bool:
    seen = set()
    while pid not in seen and (fields := procfs.stat_fields(str(pid))):
        seen.add(pid)
        if (pid := int(fields[1])) == os.getpid():
            return True
    return False
