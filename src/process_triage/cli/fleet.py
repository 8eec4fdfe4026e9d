"""`pt fleet plan`, `apply` and `verify`."""

import os
from functools import partial
from typing import Any

import click
from msgspec.structs import replace

from process_triage.cli import flags
from process_triage.cli.flags import configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.terminal import progress
from process_triage.cli.tree import CommandGroup, command
from process_triage.fleet import rollout, verbs
from process_triage.model.errors import bad_argument
from process_triage.model.fleet import HostAccess
from process_triage.options import DEFAULT_MAX_KILLS, SELECTION_FLAGS, flag_of, number_parser, parse_text, valid_text
from process_triage.render.fleet import fleet_apply_text, fleet_plan_text, fleet_verify_text
from process_triage.store.fleet_sessions import FleetSessions
from process_triage.workflow.apply import require_consent

MOST_FORKS = 10_000
PLAN = "pt fleet plan -i inventory.ini"
APPLY = "pt fleet apply --session SESSION --recommended --yes"
VERIFY = "pt fleet verify --session SESSION"


def _inventory(text: str) -> str:
    if os.path.exists(text):
        return valid_text(os.path.abspath(text))
    if "," not in text:
        raise ValueError(f"there is no {text!r}; give an Ansible inventory, or host names such as 'web1,web2,'")
    return valid_text(text)


def _text_option(flag: str, kind: str, description: str, **settings: Any) -> flags.Decorator:
    return click.option(flag, type=flags.Parsed(kind, parse_text), help=description, **settings)


session_option = _text_option("--session", "session", "The session that `pt fleet plan` gave.", required=True)
forks_option = click.option(
    "--forks",
    type=flags.Parsed("n", number_parser(1, MOST_FORKS, whole=True)),
    help="How many hosts to work on at once. Default: 20.",
)
host_timeout_option = click.option(
    "--host-timeout",
    "host_timeout_s",
    type=flags.POSITIVE_DURATION,
    help="Give up on a host after this long. Default: 60s.",
)


def _overridden(access: HostAccess, **given: Any) -> HostAccess:
    return replace(access, **{name: value for name, value in given.items() if value is not None})


@command(PLAN, f"{PLAN} --hosts 'build*' --min-age 1h --format json", settings=SELECTION_FLAGS)
@click.option(
    "--inventory",
    "-i",
    "inventories",
    type=flags.Parsed("inventory", _inventory),
    multiple=True,
    required=True,
    help="An Ansible inventory.",
)
@_text_option("--hosts", "pattern", "An Ansible host pattern. Default: all.", default="all")
@forks_option
@host_timeout_option
@_text_option("--remote-command", "path", "Where pt is on the hosts. Default: pt.")
def plan(inventories: tuple[str, ...], hosts: str, **given: Any) -> None:
    """Plan on every host, and merge the plans. Touches no process.

    Each host gets the flags as you typed them, so --cwd must start with / or ~. Exits 3 when a host gave no plan; the
    others are still shown, and can be applied.
    """
    access = _overridden(HostAccess(inventories, os.getcwd()), **given)
    with configured() as context, progress("Asking the hosts"):
        reply = verbs.plan(
            FleetSessions(context.config.retention_days), access, hosts, flags.typed_arguments(current().typed)
        )
    emit(reply, partial(fleet_plan_text, reply))


@command(APPLY, f"{APPLY} --max-kills 200 --canary build7")
@session_option
@flags.recommended_option
@flags.consent_option
@flags.dry_run_option
@click.option(
    "--max-kills",
    type=flags.whole_number_from(0),
    help=f"Kill at most N families, over all hosts and all runs of this session. Default: {DEFAULT_MAX_KILLS}.",
)
@_text_option("--canary", "host", "The host to try first. Default: the first that has a kill.")
@flags.settle_option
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
    """Kill the families marked kill: first on one host, and if they stay dead there, on the rest.

    It is safe to run again. Exits 3 when a host failed, and 4 when a safety check or --max-kills refused a kill.
    """
    require_consent(yes or dry_run, flag_of)
    if not recommended:
        raise bad_argument("No target is named.", "Give --recommended.")
    with configured() as context, progress("Applying"):
        sessions, from_config = FleetSessions(context.config.retention_days), context.config.limits.max_kills
        access = _overridden(sessions.load(session).access, **given)
        current().session_id = session
        default_max_kills = DEFAULT_MAX_KILLS if from_config is None else from_config
        request = rollout.RolloutRequest(access, default_max_kills, max_kills, canary, settle_s, dry_run)
        reply = rollout.apply(sessions, session, request)
    emit(reply, partial(fleet_apply_text, reply))


@command(VERIFY, f"{VERIFY} --settle 10s")
@session_option
@flags.settle_option
@forks_option
@host_timeout_option
def verify(session: str, settle_s: float, **given: Any) -> None:
    """Tell what became of each target on each host.

    Exits 3 unless the kills had their effect on every host that gave a plan.
    """
    with configured() as context, progress("Watching for restarts"):
        stored = FleetSessions(context.config.retention_days).load(session)
        reply = verbs.verify(stored, _overridden(stored.access, **given), settle_s)
    emit(reply, partial(fleet_verify_text, reply))


fleet = CommandGroup(
    "fleet",
    commands=[plan, apply, verify],
    help="Plan, apply and verify on many hosts, through Ansible.",
    examples=(PLAN, APPLY, VERIFY),
    settings=SELECTION_FLAGS,
)
