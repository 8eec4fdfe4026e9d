"""Where state and config live. Never in the working directory."""

import os

from process_triage.model.errors import ErrorCode, TriageError

FOLDER_NAME = "process_triage"
SYSTEM_CONFIG = f"/etc/{FOLDER_NAME}/config.toml"


def _base(variable: str, under_home: str) -> str | None:
    # The XDG specification has a relative path ignored. Without HOME, expanduser asks the passwd file.
    choices = (os.environ.get(variable, ""), os.path.expanduser(f"~/{under_home}"))
    return next((choice for choice in choices if os.path.isabs(choice)), None)


def data_folder() -> str:
    if override := os.environ.get("PT_DATA_DIR"):
        return os.path.abspath(os.path.expanduser(override))
    if base := _base("XDG_DATA_HOME", ".local/share"):
        return os.path.join(base, FOLDER_NAME)
    raise TriageError(ErrorCode.IO_ERROR, "This user has no home folder for pt's state.", "Set PT_DATA_DIR or HOME.")


def user_config() -> str | None:
    base = _base("XDG_CONFIG_HOME", ".config")
    return os.path.join(base, FOLDER_NAME, "config.toml") if base else None


def storage_error(path: str, cause: Exception) -> TriageError:
    reason = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
    return TriageError(
        ErrorCode.IO_ERROR,
        f"pt cannot use {path}: {reason}.",
        "Free some space or fix its permissions, or point PT_DATA_DIR at another folder.",
    )
