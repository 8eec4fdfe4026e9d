"""How another program starts this pt, so that it finds the same pins and protections."""

import os
import shlex
import shutil
import sys

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.options import valid_text
from process_triage.store import locations
from process_triage.store.invoker import find_invoker

NAMES = ("pt", "process-triage")


def own_path() -> str:
    """Links are not followed: an installer's link stays when an upgrade moves what it leads to."""
    started_as = [sys.argv[0]] if os.path.basename(sys.argv[0]) in NAMES else []
    choices = (*started_as, os.path.join(os.path.dirname(sys.executable), "pt"), "process-triage")
    if found := next(filter(None, map(shutil.which, choices)), None):
        return os.path.abspath(found)
    raise TriageError(ErrorCode.CAPABILITY_MISSING, "The pt command is not installed.", "Install it: pip install .")


def locating_variables(environment: locations.Environment, config_path: str | None) -> dict[str, str]:
    """The variables that move pt's state or config, in a form that holds in any working folder."""
    environment = {**environment, "PT_CONFIG": config_path} if config_path else environment
    own = {name: locations.named_path(environment, name) for name in ("PT_CONFIG", "PT_DATA_DIR")}
    shared = {name: environment.get(name, "") for name in ("XDG_CONFIG_HOME", "XDG_DATA_HOME")}
    return {name: os.path.abspath(path) for name, path in own.items() if path} | {
        name: path for name, path in shared.items() if os.path.isabs(path)
    }


def resume_command(config_path: str | None, session_id: str) -> str:
    """It finds the same state and config from any folder, even where they were named for this one call."""
    variables = locating_variables(locations.own_environment(), config_path)
    # Under sudo, only --config makes root take the file as its own.
    config = ("--config", variables.pop("PT_CONFIG")) if config_path else ()
    words = (
        *(("sudo",) if find_invoker() else ()),
        *(f"{name}={shlex.quote(path)}" for name, path in variables.items()),
        shlex.join(("pt", "agent", "apply", "--session", session_id, "--resume", *config)),
    )
    return valid_text(" ".join(words))
