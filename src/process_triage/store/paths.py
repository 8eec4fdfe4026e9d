"""Where state and config live. Never in the working directory."""

import os
import pwd

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.store.invoker import Invoker, find_invoker
from process_triage.store.locations import FOLDER_NAME, data_folder_in, own_environment

SYSTEM_CONFIG = f"/etc/{FOLDER_NAME}/config.toml"
SYSTEM_DATA = f"/var/lib/{FOLDER_NAME}"


class StorageError(TriageError):
    """The state cannot be read or written just now. What it held is still there."""


def account_home() -> str:
    """By the passwd file, whatever HOME says. Empty if there is none."""
    try:
        return pwd.getpwuid(os.getuid()).pw_dir
    except KeyError:
        return ""


def data_folder() -> str:
    """Under sudo never the invoking user's: root's files would lock them out, and they could edit root's plans."""
    folder = data_folder_in(own_environment())
    if folder is None:
        message = "This user has no home folder for pt's state."
        raise TriageError(ErrorCode.IO_ERROR, message, "Set PT_DATA_DIR or HOME.")
    if (invoker := find_invoker()) and _is_theirs(invoker, folder):
        roots = data_folder_in({"HOME": account_home()})
        return roots if roots and not _is_theirs(invoker, roots) else SYSTEM_DATA
    return folder


def invokers_data_folders(invoker: Invoker) -> list[str]:
    """Wherever that user's own pt may keep its state, the likeliest first."""
    kept = data_folder_in(own_environment())
    folders = (
        invoker.environment and data_folder_in(invoker.environment),
        kept and _is_theirs(invoker, kept) and kept,
        data_folder_in({"HOME": invoker.home}),
    )
    return list(dict.fromkeys(folder for folder in folders if folder))


def _is_roots_folder(path: str) -> bool:
    return os.path.isdir(path) and os.stat(path).st_uid == 0


def _is_theirs(invoker: Invoker, folder: str) -> bool:
    if _is_roots_folder(folder):  # root has state there already
        return False
    if invoker.controls(folder):
        return True
    is_named = invoker.environment is not None and folder == data_folder_in(invoker.environment)
    return is_named and invoker.could_make(folder)


def may_exist(path: str) -> bool:
    """A file behind a closed folder or a broken link may hold protections, so it must fail, not vanish."""
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        return os.path.lexists(os.path.dirname(path))
    except OSError:
        return True
    return True


def may_exist_for(invoker: Invoker, path: str) -> bool:
    """On a network home, root may see less than the user does."""
    with invoker.rights():
        is_in_sight = may_exist(path)
    return is_in_sight or may_exist(path)


def storage_error(path: str, cause: Exception) -> StorageError:
    reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
    remedy = "Free some space or fix its permissions, or point PT_DATA_DIR at another folder."
    if isinstance(cause, PermissionError) and os.geteuid() and _is_roots_folder(path):
        remedy = "It is root's. If sudo left it there, take it back with sudo chown -R; else set PT_DATA_DIR."
    return StorageError(ErrorCode.IO_ERROR, f"pt cannot use {path}: {reason}.", remedy)
