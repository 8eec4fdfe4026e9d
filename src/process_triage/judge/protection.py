"""What no action may touch."""

from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from process_triage.judge.programs import catalog_of
from process_triage.judge.view import View
from process_triage.model.patterns import checksum, protecting_pattern
from process_triage.model.snapshot import Identity


class Protection(Struct, frozen=True):
    kind: Literal["system", "observer", "pinned", "pattern", "program", "root"]
    reason: str
    remedy: str

    @property
    def is_only_roots(self) -> bool:
        return self.kind == "root"


def protection_of(view: View, pids: Iterable[int], *, include_root: bool) -> Protection | None:
    members = list(pids)
    for pid in members:
        if found := _fixed_protection(view, pid):
            return found
    if not include_root and any(view.identity(pid).uid == 0 for pid in members):
        return Protection(
            "root", "it is root's; name it, or pass --include-root", "Name it with --pids, or pass --include-root."
        )
    return None


def _fixed_protection(view: View, pid: int) -> Protection | None:
    process, identity, policy = view.table[pid], view.identity(pid), view.policy
    never = "pt never acts on it; use the tool that manages it."
    if pid == 1 or process.is_kernel_thread:
        return Protection(
            "system", f"{view.describe(pid)} is {'the init process' if pid == 1 else 'a kernel thread'}", never
        )
    if pid in view.observer_line:
        return Protection(
            "observer", f"{view.describe(pid)} is pt itself or one of its ancestors", "Run pt from somewhere else."
        )
    if policy.pinned and view.start_id(pid) in policy.pinned:
        return Protection("pinned", f"{view.describe(pid)} is pinned", f"Unpin it: pt keep --remove {pid}")
    program = view.program(pid)
    if policy.protected_patterns and not process.is_zombie:
        texts = (*program.names, " ".join(identity.argv or ()))
        pattern = identity.matches_protected_pattern or protecting_pattern(policy.protected_patterns, texts)
        if pattern or program.hides_its_script or not _was_read_whole(identity, policy.protected_patterns):
            reason = "matches protected_patterns" if pattern else "cannot be checked against protected_patterns"
            return Protection("pattern", f"{view.describe(pid)} {reason}", "Change protected_patterns in the config.")
    signature = next((signature for signature in program.signatures if signature.protected), None)
    if not signature and policy.protected_programs:
        signature = catalog_of(policy.protected_programs).identify(process.comm, identity).signature
    if signature:
        return Protection("program", f"{view.describe(pid)} is a protected program ({signature.name})", never)
    return None


def _was_read_whole(identity: Identity, patterns: Iterable[str]) -> bool:
    """A snapshot keeps only the start of a long command line, which says nothing about a pattern added since."""
    return bool(identity.argv) and (not identity.argv_is_cut or identity.patterns_checked == checksum(patterns))
