"""Finds the config files, and lays the user's over the system's."""

import os

from process_triage.model.errors import bad_argument
from process_triage.model.settings import Config
from process_triage.store import paths


def config_files(named: str | None = None) -> list[str]:
    """In the order they apply. A file that was named must exist; a default one need not."""
    if named == "":  # a script's unset variable must not drop the protections of the file that it meant
        raise bad_argument("The config file's name is empty.", "Name a file, or leave out --config.")
    named = named or os.environ.get("PT_CONFIG")
    defaults = (paths.SYSTEM_CONFIG, None if named else paths.user_config())
    return [*(path for path in defaults if path and _may_exist(path)), *([os.path.expanduser(named)] if named else [])]


def _may_exist(path: str) -> bool:
    # A file behind a closed folder or a broken link may hold protections, so it must fail, not vanish.
    try:
        os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except PermissionError:
        return os.path.lexists(os.path.dirname(path))
    except OSError:
        return True
    return True


def load_config(named: str | None = None) -> Config:
    config = Config()
    for path in config_files(named):
        from process_triage.store.config_file import lay_over  # the TOML parser is slow to import

        config = lay_over(config, path)
    return config
