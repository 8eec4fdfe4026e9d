"""Reads and replaces files that are the user's and not pt's: several at once, or none."""

import errno
import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress

from msgspec import Struct

from process_triage.model.errors import ErrorCode, TriageError


class Rewrite(Struct, frozen=True):
    path: str
    before: bytes | None  # None: there is no file
    after: bytes | None


def read(path: str) -> bytes | None:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise OSError(errno.EINVAL, "it is not a plain file")
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        if link := next(filter(os.path.islink, (path, *missing_folders(path))), None):
            message = f"{link} is a link to {os.readlink(link)}, which does not exist."
            raise TriageError(ErrorCode.IO_ERROR, message, "Mend or remove the link, and run this again.") from None
        return None
    except OSError as error:
        raise _failure("read", path, error) from None


def missing_folders(path: str) -> list[str]:
    """Those that a new file would need, the outermost first."""
    folders: list[str] = []
    while not os.path.exists(path := os.path.dirname(path)):
        folders.insert(0, path)
    return folders


def require_writable(path: str) -> None:
    """The mode counts too, since root and a rename would both get past it."""
    real = os.path.realpath(path)
    folder = os.path.dirname([*missing_folders(real), real][0])
    for place in filter(os.path.exists, (real, folder)):
        if not (os.access(place, os.W_OK) and os.stat(place).st_mode & 0o222):
            remedy = "Make it writable and run this again, or make the change by hand."
            raise TriageError(ErrorCode.IO_ERROR, f"{place} is read-only.", remedy)


def rewrite_all(rewrites: Sequence[Rewrite]) -> None:
    """Refuses if a file no longer holds what was read. After any failure, every file is as it was."""
    with ExitStack() as undoing:
        for rewrite in rewrites:
            _require_unchanged(rewrite)
            require_writable(rewrite.path)
        for rewrite in rewrites:
            undoing.callback(remove_if_empty, missing_folders(rewrite.path))
            _carry_out(rewrite)
            undoing.callback(_carry_out, Rewrite(rewrite.path, rewrite.after, rewrite.before))
        undoing.pop_all()


def remove_if_empty(folders: Iterable[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)


def remove_link(path: str) -> None:
    """With its folder, if that holds nothing else."""
    if os.path.islink(path):
        with suppress(OSError):
            os.unlink(path)
    remove_if_empty([os.path.dirname(path)])


def _require_unchanged(rewrite: Rewrite) -> None:
    if read(rewrite.path) != rewrite.before:
        raise TriageError(ErrorCode.IO_ERROR, f"{rewrite.path} changed after pt read it.", "Run this again.")


def _carry_out(rewrite: Rewrite) -> None:
    real = os.path.realpath(rewrite.path)
    try:
        if rewrite.after is None:
            os.unlink(rewrite.path)
            return
        for folder in missing_folders(real):
            os.mkdir(folder, 0o700)
            _take_after_folder(folder)
        descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(real), prefix=".pt-", suffix=".tmp")
        try:
            with open(descriptor, "wb") as file:
                file.write(rewrite.after)
                file.flush()
                os.fsync(descriptor)
            if rewrite.before is None:
                _take_after_folder(draft)
            else:
                _take_after(real, draft)
            _require_unchanged(rewrite)  # a running agent writes its files too, and fsync takes a while
            os.replace(draft, real)
        finally:
            with suppress(OSError):
                os.unlink(draft)
    except OSError as error:
        raise _failure("write", rewrite.path, error) from None


def _take_after(original: str, draft: str) -> None:
    status = os.stat(original)
    os.chown(draft, status.st_uid, status.st_gid)
    os.chmod(draft, stat.S_IMODE(status.st_mode))
    if sys.platform == "linux":  # Python reads extended attributes nowhere else
        with suppress(OSError):  # an access list or a security label, where the file system has them
            for name in os.listxattr(original):
                os.setxattr(draft, name, os.getxattr(original, name))


def _take_after_folder(path: str) -> None:
    """What root makes in a user's home must be that user's, or their agent could not read it."""
    if os.geteuid() == 0:
        status = os.stat(os.path.dirname(path))
        os.chown(path, status.st_uid, status.st_gid)


def _failure(verb: str, path: str, error: OSError) -> TriageError:
    message = f"Cannot {verb} {path}: {error.strerror}."
    return TriageError(ErrorCode.IO_ERROR, message, "Check its owner, its permissions and the free space.")
