"""`pt watch`."""

import os
import time
from functools import partial
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from process_triage.cli import values
from process_triage.cli.boundary import Interrupted
from process_triage.cli.options import (
    chosen_limits,
    chosen_selection,
    command,
    current,
    limit_options,
    open_context,
    selection_options,
)
from process_triage.cli.output import emit
from process_triage.model.errors import ExitCode, TriageError
from process_triage.model.watch import WatchMemory, WatchRound
from process_triage.render.text import blind_spots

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
)
@click.option("--interval", "interval_s", type=values.POSITIVE_DURATION, default=300.0, help="The wait. Default: 5m.")
@click.option("--once", is_flag=True, help="One round, compared with the last --once run of the same selection.")
@click.option("--metrics-file", type=values.Parsed("file", _metrics_path), help="Write Prometheus metrics here.")
@click.option("--apply", "applies", is_flag=True, help="Kill what two successive plans mark kill.")
@limit_options
@selection_options
def watch(interval_s: float, once: bool, metrics_file: str | None, applies: bool) -> None:
    """Plan again and again, and log only what changes.

    Ends with exit 0 on TERM, INT or HUP.
    """
    if once:
        _log(_once(applies, metrics_file))
        return
    try:
        _keep_watching(interval_s, applies, metrics_file)
    except Interrupted:
        current().exit_code = ExitCode.OK_CLEAN


def _once(applies: bool, metrics_file: str | None) -> WatchRound:
    from process_triage.workflow import watch as workflow

    try:
        with open_context() as context:
            limits = chosen_limits(context) if applies else None
            round_ = workflow.watch_once(context, chosen_selection(context), limits)
    except TriageError as failure:
        round_ = workflow.failed_round(failure.problem, kills_total=None)
    return workflow.publish(round_, metrics_file)


def _keep_watching(interval_s: float, applies: bool, metrics_file: str | None) -> None:
    from process_triage.workflow import watch as workflow

    memory, last = WatchMemory(), None
    while True:
        try:
            with open_context() as context:  # afresh, so that a protection added to the config holds at once
                limits = chosen_limits(context) if applies else None
                round_, memory = workflow.watch_round(context, chosen_selection(context), limits, memory)
        except TriageError as failure:
            round_ = workflow.failed_round(failure.problem, memory.kills_total)
        round_ = workflow.publish(round_, metrics_file)
        news = _with_blind_spots(round_) if last is None else _without_repeats(round_, last)
        is_read = _log(news) if last is None or news.changes or news.error or news.warnings else True
        if last is None and round_.error:  # a bad set-up, and whoever started it is still looking
            return
        if workflow.was_interrupted(round_) or not is_read:
            raise Interrupted
        last = round_
        time.sleep(interval_s)


def _with_blind_spots(round_: WatchRound) -> WatchRound:
    """Said once, or a watch that sees only its own container would be silent for ever."""
    return replace(round_, warnings=(*round_.warnings, *blind_spots(round_.summary))) if round_.summary else round_


def _without_repeats(round_: WatchRound, last: WatchRound) -> WatchRound:
    is_repeat = round_.error and last.error and round_.error.message == last.error.message
    warnings = tuple(warning for warning in round_.warnings if warning not in last.warnings)
    return replace(round_, warnings=warnings, error=None if is_repeat else round_.error)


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
