"""The commands that run unattended: `pt watch` and `pt check`."""

import os
from functools import partial
from typing import TYPE_CHECKING

import click

from process_triage.cli import flags, streams
from process_triage.cli.flags import chosen_selection, configured
from process_triage.cli.invocation import current
from process_triage.cli.output import emit
from process_triage.cli.tree import command
from process_triage.interruption import Interrupted
from process_triage.model.errors import ExitCode, bad_argument
from process_triage.model.watch import WatchRound
from process_triage.options import LIMIT_FLAGS, SELECTION_FLAGS, parse_size_mb
from process_triage.workflow.check import Thresholds
from process_triage.workflow.check import check as check_health
from process_triage.workflow.watch import WatchRequest, keep_watching, watch_once

if TYPE_CHECKING:
    from process_triage.render.page import Page

ACTED = ("killed", "failed")


def _metrics_path(text: str) -> str:
    path = os.path.realpath(text)
    if os.path.exists(path) and not os.path.isfile(path):  # it is replaced by renaming, and /dev/null must not be
        raise ValueError(f"{text!r} is not a regular file; name one such as /var/lib/node_exporter/pt.prom")
    if not os.path.isdir(os.path.dirname(path)):
        raise ValueError(f"the folder of {text!r} does not exist; create it first")
    return path


@command(
    "pt watch --metrics-file /var/lib/node_exporter/pt.prom",
    "pt watch --apply --min-age 30m --min-posterior 0.99",
    "pt watch --once --apply    # from a timer",
    settings=SELECTION_FLAGS + LIMIT_FLAGS,
)
@click.option(
    "--interval", "interval_s", type=flags.POSITIVE_DURATION, default=300.0, help="Time between scans. Default: 5m."
)
@click.option("--once", is_flag=True, help="Scan once, and compare with the last --once run with these filters.")
@click.option("--metrics-file", type=flags.Parsed("file", _metrics_path), help="Write Prometheus metrics here.")
@click.option("--apply", "applies", is_flag=True, help="Kill a family once two scans in a row have marked it kill.")
def watch(interval_s: float, once: bool, metrics_file: str | None, applies: bool) -> None:
    """Scan at intervals, and log only what changes.

    Ends with exit 0 on TERM, INT or HUP.
    """
    request = WatchRequest(current().config_path, current().given, applies, metrics_file)
    if once:
        _log(watch_once(request))
        return
    try:
        for round_ in keep_watching(request, interval_s):
            if not _log(round_):  # the reader has left
                raise Interrupted
    except Interrupted:
        current().exit_code = ExitCode.OK_CLEAN


def _log(round_: WatchRound) -> bool:
    return emit(round_, partial(_changes_text, round_))


def _changes_text(round_: WatchRound, page: "Page") -> str:
    lines = []
    for each in round_.changes:
        verdict = f" [{each.recommended_action}]" if each.change in ("new", "changed") else ""
        session = f" (session {round_.session_id})" if round_.session_id and each.change in ACTED else ""
        what = f"{each.change} {each.target.pid} {each.target.cmd_short}{verdict}: {each.detail}{session}"
        lines.append(page.line(f"{'- ' * page.is_markdown}{round_.generated_at} {what}"))
    return "\n".join(lines)


threshold_option = partial(click.option, type=flags.whole_number_from(1))


@command("pt check", "pt check --min-age 10m --memory-threshold 2GB --zombie-threshold 100", settings=SELECTION_FLAGS)
@threshold_option("--kill-threshold", "kills", help="Report a problem at this many families marked kill.")
@threshold_option("--review-threshold", "reviews", help="Report a problem at this many families marked review.")
@threshold_option("--zombie-threshold", "zombies", help="Report a problem at this many zombie processes.")
@click.option(
    "--memory-threshold",
    "memory_mb",
    type=flags.Parsed("size", parse_size_mb),
    help="Report a problem when the families marked kill use this much memory.",
)
def check(kills: int | None, reviews: int | None, zombies: int | None, memory_mb: float | None) -> None:
    """Print a one-line health check, for a monitor such as node-problem-detector.

    Exits 0 when healthy, 1 on a problem and 2 when it cannot tell. With no threshold given, one family marked kill is
    a problem. It stores no session.
    """
    if {name for name, value in current().common.items() if value != "table"} - {"config_path", "timeout_s"}:
        raise bad_argument("check takes no output flags.", "For JSON: pt agent plan")
    if memory_mb == 0:
        raise bad_argument("--memory-threshold 0 would always be reached.", "Give a size above 0.")
    with configured() as context:
        health = check_health(context, chosen_selection(context), Thresholds(kills, reviews, zombies, memory_mb))
    streams.write_text(health.line)
    current().exit_code = int(health.is_problem)
