"""The folders that an environment names for state and config. `paths` adds what sudo changes."""

import os
from collections.abc import Mapping

FOLDER_NAME = "process_triage"
Environment = Mapping[str, str]


def own_environment() -> Environment:
    return {**os.environ, "HOME": os.path.expanduser("~")}  # without HOME, expanduser asks the passwd file


def _base(environment: Environment, variable: str, under_home: str) -> str | None:
    # The XDG specification has a relative path ignored.
    choices = (environment.get(variable, ""), os.path.join(environment.get("HOME", ""), under_home))
    return next((choice for choice in choices if os.path.isabs(choice)), None)


def named_path(environment: Environment, variable: str) -> str | None:
    path = environment.get(variable, "")
    if path.partition("/")[0] == "~":
        path = environment["HOME"] + path[1:]
    return os.path.expanduser(path) or None


def data_folder_in(environment: Environment) -> str | None:
    if override := named_path(environment, "PT_DATA_DIR"):
        return os.path.abspath(override)
    base = _base(environment, "XDG_DATA_HOME", ".local/share")
    return os.path.join(base, FOLDER_NAME) if base else None


def config_in(environment: Environment) -> str | None:
    base = _base(environment, "XDG_CONFIG_HOME", ".config")
    return os.path.join(base, FOLDER_NAME, "config.toml") if base else None
