"""Finds the config files, and lays the user's over the system's. Under sudo, the invoking user's add protections."""

import os
from collections.abc import Callable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from process_triage.model.errors import TriageError, bad_argument
from process_triage.model.settings import Config
from process_triage.options import DEFAULT_MAX_KILLS, SETTINGS, Section
from process_triage.store import locations, paths
from process_triage.store.invoker import Invoker, find_invoker


class Source(Struct, frozen=True):
    path: str
    homes: tuple[str, ...]  # what ~ stands for in it
    invoker: Invoker | None = None  # the file is this user's, and root does not trust it
    is_asked_for: bool = True  # pt's own environment leads to it


def load_config(named: str | None = None, warn: Callable[[str], None] = lambda _: None) -> Config:
    if named == "":  # a script's unset variable must not drop the protections of the file that it meant
        raise bad_argument("The config file's name is empty.", "Name a file, or leave out --config.")
    config, invoker = Config(), find_invoker()
    for source in _sources_under_sudo(named, invoker) if invoker else _sources(named):
        config = _add_protections(config, source, source.invoker, warn) if source.invoker else _lay(config, source)
    return config


def _sources(named: str | None) -> Iterator[Source]:
    """In the order they apply. A file that was named must exist; a default one need not."""
    environment = locations.own_environment()
    homes = (environment["HOME"], paths.account_home())
    named = os.path.expanduser(named) if named else locations.named_path(environment, "PT_CONFIG")
    for path in (paths.SYSTEM_CONFIG, None if named else locations.config_in(environment)):
        if path and paths.may_exist(path):
            yield Source(path, homes)
    if named:
        yield Source(named, homes)


def _sources_under_sudo(named: str | None, invoker: Invoker) -> Iterator[Source]:
    """Root's files, then the user's. Only --config makes root take a file of that user's as its own."""
    environment, before = locations.own_environment(), invoker.environment or {"HOME": invoker.home}
    home = environment["HOME"]
    is_home_kept = os.path.isabs(home) and invoker.controls(home)
    their_homes = (invoker.home, before["HOME"], home if is_home_kept else "")
    roots_homes = (paths.account_home(), "" if is_home_kept else home)

    by_variable, default = locations.named_path(environment, "PT_CONFIG"), locations.config_in(environment)
    kept = [path for path in (by_variable, default) if path and invoker.controls(path)]
    usual = (
        locations.named_path(before, "PT_CONFIG"),
        locations.config_in(before),
        locations.config_in({"HOME": invoker.home}),
    )
    theirs = [path for path in dict.fromkeys((*kept, *usual)) if path]

    chosen = os.path.expanduser(named) if named else None if by_variable in kept else by_variable
    if default in kept:
        default = locations.config_in({"HOME": paths.account_home()})
    if paths.may_exist(paths.SYSTEM_CONFIG):
        yield Source(paths.SYSTEM_CONFIG, roots_homes + their_homes)
    if chosen:
        yield Source(chosen, roots_homes + their_homes)
    elif default and not invoker.controls(default) and paths.may_exist(default):
        chosen = default
        yield Source(default, roots_homes + their_homes if default in theirs else roots_homes)
    asked_for = None if named else by_variable or locations.config_in(environment)
    for path in theirs:
        if path != chosen and (path == asked_for == by_variable or paths.may_exist_for(invoker, path)):
            yield Source(path, their_homes, invoker, is_asked_for=path == asked_for)


def _lay(config: Config, source: Source) -> Config:
    from process_triage.store import config_file  # noqa: PLC0415 - its TOML parser is slow to import

    return config_file.lay_over(config, config_file.ConfigFile(source.path, source.invoker), source.homes)


def _add_protections(config: Config, source: Source, invoker: Invoker, warn: Callable[[str], None]) -> Config:
    try:
        theirs = _lay(replace(config, signatures=()), source)
    except TriageError as error:
        message = f"{error.problem.message} Under sudo, pt does not go on without {invoker.name}'s protections."
        raise bad_argument(message, error.problem.recovery_action) from None
    guarded = (each for each in theirs.signatures if each.protected or each.holds_unsaved_state)
    config = replace(
        config,
        protected_patterns=theirs.protected_patterns,
        protected_programs=(*config.protected_programs, *(replace(each, holds=()) for each in guarded)),
    )
    if not source.is_asked_for:
        return config
    config = tightened(config, theirs)
    if config != replace(theirs, signatures=config.signatures, protected_programs=config.protected_programs):
        warn(f"Under sudo, only protections and stricter limits come from {source.path}. For the rest, pass --config.")
    return config


def tightened(config: Config, other: Config) -> Config:
    """With each limit of the other config that is stricter, and none that is looser."""
    limits = other.limits
    if config.limits.max_kills is None and (limits.max_kills or 0) > DEFAULT_MAX_KILLS:
        limits = replace(limits, max_kills=None)  # unset is a limit too
    return replace(
        config,
        selection=_stricter(config.selection, other.selection),
        limits=_stricter(config.limits, limits),
        budget=_stricter(config.budget, other.budget),
    )


def _stricter(ours: Section, theirs: Section) -> Section:
    for setting in SETTINGS[type(ours)]:
        values = [value for each in (ours, theirs) if (value := getattr(each, setting.field)) is not None]
        if setting.stricter and values:
            ours = replace(ours, **{setting.field: setting.stricter(values)})
    return ours
