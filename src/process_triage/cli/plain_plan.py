"""`pt agent plan` with only selection flags, read without click, which is slow to import. Programs call it often."""

import os
from typing import Any

from process_triage.cli import AGENT_GROUPS, COMPLETION_VARIABLE
from process_triage.cli.invocation import CURRENT, Invocation
from process_triage.cli.output import emit
from process_triage.cli.terminal import LOOKING, progress
from process_triage.context import open_context, with_real_folder
from process_triage.options import SELECTION_FLAGS, SWITCH
from process_triage.workflow.plan import plan_as_asked


def plain_settings(arguments: list[str]) -> dict[str, Any] | None:
    """None for any other call, and for one with a mistake, which click then explains."""
    if arguments[1:2] != ["plan"] or arguments[0] not in AGENT_GROUPS or os.environ.get(COMPLETION_VARIABLE):
        return None
    by_flag = {setting.flag: setting for setting in SELECTION_FLAGS if not setting.type.choices}
    given, words = {}, iter(arguments[2:])
    try:
        for flag in words:
            setting = by_flag.pop(flag)  # a repeated flag is left to click
            given[setting.field] = True if setting.type is SWITCH else setting.type.parse(next(words))
    except (KeyError, StopIteration, ValueError):
        return None
    return given


def show_plain_plan(invocation: Invocation, given: dict[str, Any]) -> None:
    invocation.path, invocation.first_word = tuple(invocation.arguments[:2]), invocation.arguments[0]
    invocation.is_parsed = True
    CURRENT.set(invocation)
    with open_context(None) as context, progress(LOOKING):
        reply = plan_as_asked(context, None, with_real_folder(given))
    emit(reply)
