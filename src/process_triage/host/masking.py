"""What every host does with a process's own text, so that no other code ever holds its secrets."""

import os
from collections.abc import Mapping, Sequence
from functools import lru_cache

from process_triage.model.patterns import protecting_pattern
from process_triage.redact import redact_argv, redact_text

SUPERVISOR_VARIABLES = frozenset(
    ("SYSTEMD_EXEC_PID", "SUPERVISOR_PROCESS_NAME", "SUPERVISOR_GROUP_NAME", "SUPERVISOR_SERVER_URL", "pm_id")
)
SSH_VARIABLES = frozenset(("SSH_CONNECTION", "SSH_TTY"))  # only their presence is kept
ALWAYS_READ = SUPERVISOR_VARIABLES | SSH_VARIABLES
LONGEST_ARGUMENT, LONGEST_COMMAND, MOST_ARGUMENTS = 2048, 8192, 256
SECRET_MARGIN = 1024  # masked beyond the cut, so that the cut cannot split a secret out of recognition
CUT_MARK = "...[cut]"
MOST_PATH_ARGUMENTS = 16

_masked = lru_cache(1024)(redact_text)  # the processes of one launcher share their values


def mask_variables(found: Mapping[str, str]) -> dict[str, str]:
    return {key: "" if key in SSH_VARIABLES else _masked(value) for key, value in found.items()}


def mask_and_cut(argv: Sequence[str]) -> tuple[tuple[str, ...], bool]:
    """The arguments as they may be stored, and whether anything was cut."""
    kept: list[str] = []
    room, is_cut = LONGEST_COMMAND, False
    for argument in redact_argv([argument[: LONGEST_ARGUMENT + SECRET_MARGIN] for argument in argv[:MOST_ARGUMENTS]]):
        if room <= 0:
            break
        too_long = max(len(argument), len(argv[len(kept)])) > LONGEST_ARGUMENT
        kept.append(argument[:LONGEST_ARGUMENT] + CUT_MARK if too_long else argument)
        room -= len(kept[-1])
        is_cut |= too_long
    if len(kept) < len(argv):
        return (*kept, CUT_MARK), True
    return tuple(kept), is_cut


def is_protected(patterns: Sequence[str], names: Sequence[str], argv: Sequence[str], cwd: str | None) -> bool:
    if protecting_pattern(patterns, (*names, " ".join(argv))):
        return True
    # /srv/bin/nightly also protects ./nightly started in /srv/bin, but a folder does not protect all that works in it.
    paths = [pattern for pattern in patterns if "/" in pattern and not protecting_pattern([pattern], [f"{cwd}/"])]
    words = argv[:MOST_PATH_ARGUMENTS] if cwd else ()
    return bool(protecting_pattern(paths, (os.path.normpath(os.path.join(cwd or "", word)) for word in words)))
