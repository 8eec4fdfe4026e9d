"""The user who called sudo: who that is, and how root reaches their files with their rights alone."""

import errno
import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress

from msgspec import Struct

from process_triage.host import HOST

SUDO_NAMES = ("sudo", "sudo-rs")
LOCATING_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "PT_CONFIG", "PT_DATA_DIR")
MOST_ANCESTORS = 64


class Invoker(Struct, frozen=True):
    uid: int
    gid: int
    name: str
    home: str  # empty if unknown
    environment: dict[str, str] | None  # the variables that locate their files, as they were before sudo reset them

    def controls(self, path: str) -> bool:
        """Whether they own it, or a folder or link on the way to it."""
        steps = {step for form in (os.path.abspath(path), os.path.realpath(path)) for step in _upwards(form)}
        return any(_owner(step) == self.uid for step in steps)

    def could_make(self, path: str) -> bool:
        nearest = next(filter(os.path.exists, _upwards(path)))
        with self.rights():
            return os.access(nearest, os.W_OK, effective_ids=True)

    def rights(self) -> AbstractContextManager[bool]:
        """This thread opens and makes files as that user; yields False where root may not change its id.

        Import nothing inside: pt's code may be closed to that user.
        """
        return HOST.file_rights_of(self.uid, self.gid)

    def read(self, path: str, limit_bytes: int) -> bytes:
        """Raises OSError. A link cannot lead to a file that only root may read, and a FIFO cannot stall pt."""
        with self.rights(), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
            if not os.path.samefile(path, os.devnull):  # the usual way to ask for no config
                require_plain_file(os.fstat(file.fileno()))
            return file.read(limit_bytes)


def require_plain_file(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a plain file")


def find_invoker() -> Invoker | None:
    """None unless pt runs as root on behalf of another user."""
    number, name = _number("SUDO_UID"), os.environ.get("SUDO_USER", "")
    if os.geteuid() != 0 or number == 0 or not (number or name):
        return None
    try:
        account = _account(number, name)
        uid, gid, name, home = account.pw_uid, account.pw_gid, account.pw_name, account.pw_dir
    except KeyError:
        if number is None:
            return None
        uid, gid, name, home = number, _number("SUDO_GID") or number, name or f"user {number}", ""
    home = home or os.environ.get("SUDO_HOME", "")
    return Invoker(uid, gid, name, home, _environment_before_sudo(uid, home)) if uid else None


def _account(number: int | None, name: str) -> pwd.struct_passwd:
    with suppress(KeyError):
        if number in (None, (named := pwd.getpwnam(name)).pw_uid):  # two names may share a uid
            return named
    if number is None:
        raise KeyError(name)
    return pwd.getpwuid(number)


def _number(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() and len(text) <= 10 else None


def _environment_before_sudo(uid: int, home: str) -> dict[str, str] | None:
    """A sudo that waits for its command still holds it. One that does not leaves only what their shell began with."""
    pid = os.getppid()
    for _ in range(MOST_ANCESTORS):
        if (process := HOST.process(pid)) is None:
            break
        is_theirs = process.comm in SUDO_NAMES or HOST.uid(pid) == uid
        if is_theirs and (environment := HOST.environment(pid, LOCATING_VARIABLES)) is not None:
            return {"HOME": home, **environment}
        pid = process.ppid
    return None


def _upwards(path: str) -> Iterator[str]:
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _owner(path: str) -> int | None:
    try:
        return os.lstat(path).st_uid
    except OSError:
        return None
