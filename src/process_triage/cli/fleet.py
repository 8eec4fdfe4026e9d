"""`pt fleet plan`, `apply` and `verify`."""

import os
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import replace

from process_triage.cli import values
from process_triage.cli.apply import dry_run_option, settle_option
from process_triage.cli.options import (
    SELECTION_OPTIONS,
    command,
    current,
    examples,
    open_context,
    some_selection_options,
)
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import Group
from process_triage.model.errors import bad_argument
from process_triage.options import DEFAULT_MAX_KILLS, Selection

if TYPE_CHECKING:
    from process_triage.model.fleet import Reach

MOST_FORKS = 10_000
PLAN = "pt fleet plan -i inventory.ini"
APPLY = "pt fleet apply --session SESSION --recommended --yes"
VERIFY = "pt fleet verify --session SESSION"
# A folder's real path and a user's id differ from host to host, so these two are sent as they were typed.
RESOLVED_HERE = [option.field for option in SELECTION_OPTIONS if option.field not in ("cwd", "uid")]


def _not_empty(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    return os.fsencode(text).decode(errors="replace")


def _remote_folder(text: str) -> str:
    if not text.startswith(("/", "~")):
        raise ValueError(f"{text!r} would depend on each host's working directory; start it with / or ~")
    return _not_empty(text)


def _inventory(text: str) -> str:
    if os.path.exists(text):
        return _not_empty(os.path.abspath(text))
    if "," not in text:
        raise ValueError(f"there is no {text!r}; give an Ansible inventory, or host names such as 'web1,web2,'")
    return _not_empty(text)


def _text_option(flag: str, kind: str, description: str, **settings: Any) -> Callable[..., Any]:
    return click.option(flag, type=values.Parsed(kind, _not_empty), help=description, **settings)


session_option = _text_option("--session", "session", "The session that `pt fleet plan` gave.", required=True)
forks_option = click.option(
    "--forks",
    type=values.Parsed("n", values.whole_number("a number of hosts", 1, MOST_FORKS)),
    help="How many hosts to work on at once. Default: 20.",
)
host_timeout_option = click.option(
    "--host-timeout", "host_timeout_s", type=values.POSITIVE_DURATION, help="Give up on a slow host. Default: 60s."
)


def _overridden(reach: "Reach", **given: Any) -> "Reach":
    return replace(reach, **{name: value for name, value in given.items() if value is not None})


def _selection_flags(cwd: str | None, user: str | None) -> list[str]:
    """Only the flags that were given: each host's own config supplies the rest."""
    from process_triage.render.selection_flags import selection_flags

    given = current().selection
    flags = selection_flags(replace(Selection(), **{**given, "cwd": cwd}))
    if given.get("min_age_s") == Selection().min_age_s:
        flags += ["--min-age", str(given["min_age_s"])]
    return flags if user is None else [*flags, "--user", user]


@command(PLAN, f"{PLAN} --hosts 'build*' --min-age 1h --format json")
@click.option(
    "--inventory",
    "-i",
    "inventories",
    type=values.Parsed("inventory", _inventory),
    multiple=True,
    required=True,
    help="An Ansible inventory.",
)
@_text_option("--hosts", "pattern", "An Ansible host pattern. Default: all.", default="all")
@forks_option
@host_timeout_option
@_text_option("--remote-command", "path", "Where pt is on the hosts. Default: pt.")
@click.option("--cwd", type=values.Parsed("dir", _remote_folder), help="Only families working under DIR on each host.")
@_text_option("--user", "user", "Only this user's families on each host.")
@some_selection_options(*RESOLVED_HERE)
def plan(inventories: tuple[str, ...], hosts: str, cwd: str | None, user: str | None, **given: Any) -> None:
    """Plan on every host, and merge the plans. Touches no process.

    Exits 3 when a host gave no plan; the others are still shown, and can be applied.
    """
    from process_triage.fleet import verbs
    from process_triage.model.fleet import Reach
    from process_triage.render.fleet import fleet_plan_text
    from process_triage.store.fleet_sessions import FleetSessions

    reach = _overridden(Reach(inventories, os.getcwd()), **given)
    with open_context() as context, progress("Asking the hosts"):
        reply = verbs.plan(FleetSessions(context.config.retention_days), reach, hosts, _selection_flags(cwd, user))
    emit(reply, partial(fleet_plan_text, reply))


@command(APPLY, f"{APPLY} --max-kills 200 --canary build7")
@session_option
@click.option("--recommended", is_flag=True, help="Target the candidates marked kill.")
@click.option("--yes", "-y", is_flag=True, help="Consent to act.")
@dry_run_option
@click.option("--max-kills", type=values.COUNT, help="At most N families, over all hosts and all runs. Default: 25.")
@_text_option("--canary", "host", "The host to try first. Default: the first that has a kill.")
@settle_option
@forks_option
@host_timeout_option
def apply(
    session: str,
    recommended: bool,
    yes: bool,
    dry_run: bool,
    max_kills: int | None,
    canary: str | None,
    settle_s: float,
    **given: Any,
) -> None:
    """Kill the recommended families: on one host, and if that verifies, on the rest. Safe to run again.

    Exits 3 when a host or the canary failed, and 4 when a gate or --max-kills refused a kill.
    """
    from process_triage.fleet import rollout
    from process_triage.render.fleet import fleet_apply_text
    from process_triage.store.fleet_sessions import FleetSessions

    if not (yes or dry_run):
        raise bad_argument("apply needs consent.", "Add --yes to act, or --dry-run to see what would happen.")
    if not recommended:
        raise bad_argument("No target is named.", "Give --recommended.")
    with open_context() as context, progress("Applying"):
        sessions, configured = FleetSessions(context.config.retention_days), context.config.limits.max_kills
        reach = _overridden(sessions.load(session).reach, **given)
        current().session_id = session
        default_max_kills = DEFAULT_MAX_KILLS if configured is None else configured
        request = rollout.Request(reach, default_max_kills, max_kills, canary, settle_s, dry_run)
        reply = rollout.apply(sessions, session, request)
    emit(reply, partial(fleet_apply_text, reply))


@command(VERIFY, f"{VERIFY} --settle 10s")
@session_option
@settle_option
@forks_option
@host_timeout_option
def verify(session: str, settle_s: float, **given: Any) -> None:
    """Tell what became of each target on each host.

    Exits 3 unless every host that gave a plan verifies.
    """
    from process_triage.fleet import verbs
    from process_triage.render.fleet import fleet_verify_text
    from process_triage.store.fleet_sessions import FleetSessions

    with open_context() as context, progress("Watching for respawns"):
        stored = FleetSessions(context.config.retention_days).load(session)
        reply = verbs.verify(stored, _overridden(stored.reach, **given), settle_s)
    emit(reply, partial(fleet_verify_text, reply))


fleet = Group(
    "fleet",
    commands=[plan, apply, verify],
    help="Plan, apply and verify on many hosts, through Ansible.",
    epilog=examples(PLAN, APPLY, VERIFY),
)
