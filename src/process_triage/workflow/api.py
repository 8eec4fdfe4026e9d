"""The Python API: `process_triage.plan`, `explain`, `apply` and `verify`.

Keyword arguments are the flags of `pt agent`, with underscores. Replies are frozen structs with the fields of its JSON,
and `.exit_code`. A call that has no reply to give raises TriageError. Calls may be made from any thread.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Unpack

from msgspec.structs import replace

from process_triage import options
from process_triage.context import Context, open_context, with_real_folder
from process_triage.host import HOST
from process_triage.model.errors import bad_argument, nearest
from process_triage.model.outcomes import SETTLE_S, Applied, Verified
from process_triage.model.replies import Envelope, Event, Explanation, Plan
from process_triage.model.settings import ACTIONS, Action
from process_triage.options import ApplyKeywords, Duration, Given, Parser, SelectionKeywords, Setting, Texts
from process_triage.workflow.apply import apply_as_asked, apply_request
from process_triage.workflow.explain import explain as explain_processes
from process_triage.workflow.plan import plan_as_asked
from process_triage.workflow.verify import verify as verify_session

Session = str | Envelope  # a session id, or any reply from that session
ConfigPath = str | os.PathLike[str] | None
Pids = int | Iterable[int]

_parse_texts = options.NAMES_OR_NONE.parse
_parse_pids = partial(options.parse_list, parse_item=options.parse_pid, may_be_empty=True)


def plan(*, session: Session | None = None, config: ConfigPath = None, **selection: Unpack[SelectionKeywords]) -> Plan:
    """Judges the processes and stores the plan in a new session. Touches none of them.

    With `session`, gives that session's plan again, and the selection only filters its `candidates`.
    """
    given = given_settings(selection, options.SELECTION_FLAGS)
    with _open(config) as context:
        return plan_as_asked(context, None if session is None else _session_id(session), given)


def explain(
    pids: Pids = (),
    *,
    targets: Texts = (),
    session: Session | None = None,
    config: ConfigPath = None,
    **selection: Unpack[SelectionKeywords],
) -> Explanation:
    """Judges any processes, healthy or young, named by PID or by start id. Each candidate has its `derivation`.

    It works from the snapshot of `session`, or else scans afresh. Of the selection it takes what `pt agent explain`
    does: no filters.
    """
    given = given_settings(selection, options.ONE_PROCESS_FLAGS)
    with _open(config) as context:
        return explain_processes(
            context,
            pids=checked("pids", _parse_pids, pids),
            start_ids=checked("targets", _parse_texts, targets),
            session_id=None if session is None else _session_id(session),
            selection=options.laid_over(context.config.selection, given),
        )


def apply(
    *,
    session: Session | None = None,
    recommended: bool = False,
    only_targets: Texts | None = None,
    pids: Pids = (),
    targets: Texts = (),
    action: Action = "kill",
    yes: bool = False,
    dry_run: bool = False,
    resume: bool = False,
    on_event: Callable[[Event], None] | None = None,
    config: ConfigPath = None,
    **flags: Unpack[ApplyKeywords],
) -> Applied:
    """Acts on families, behind the gates. Needs `yes=True`, or `dry_run=True` to check the gates and touch nothing.

    The targets are the plan's kills (`recommended`, narrowed to the start ids in `only_targets` if that is given), or
    processes named by `pids` or by start id in `targets`. Without `session` it plans afresh. `resume=True` finishes an
    interrupted session under its first run's consent and limits. `on_event` hears of each step.

    A refusal or a failed action is not raised, since other targets may have been acted on: see `.error` and `.results`.
    """
    given = given_settings(flags, (*options.SELECTION_FLAGS, *options.LIMIT_FLAGS), apply.__kwdefaults__ or ())
    switches = {"recommended": recommended, "yes": yes, "dry_run": dry_run, "resume": resume}
    for name, value in switches.items():
        checked(name, options.parse_switch, value)
    if not (on_event is None or callable(on_event)):
        raise bad_argument("on_event is not callable.", "Pass a function that takes one event.")

    def spell(name: str) -> str:
        return f"{name}=True" if name in switches else name

    with _open(config) as context:
        request = apply_request(
            context,
            given,
            None if session is None else _session_id(session),
            recommended=recommended,
            only_start_ids=None if only_targets is None else checked("only_targets", _parse_texts, only_targets),
            pids=checked("pids", _parse_pids, pids),
            start_ids=checked("targets", _parse_texts, targets),
            action=checked("action", partial(options.parse_choice, ACTIONS), action),
            dry_run=dry_run,
        )
        if session is not None:  # keywords only narrow a session, even one that has no plan yet
            request = replace(request, selection=None)
        return apply_as_asked(context, request, yes=yes, resumes=resume, spell=spell, on_event=on_event)


def verify(session: Session, *, settle: Duration = SETTLE_S, config: ConfigPath = None) -> Verified:
    """Tells what became of each target of the session, after watching `settle` long for a respawn."""
    settle_s = checked("settle", options.parse_duration_s, settle)
    with _open(config) as context:
        return verify_session(context, _session_id(session), settle_s=settle_s)


def checked(name: str, parse: Parser, value: Any) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise bad_argument(f"Bad {name}: {error}.", f"Correct {name} and call again.") from None


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    """A misspelt limit must not be dropped in silence."""
    valid = sorted(known)
    for name in names:
        if name not in valid:
            advice = f"Did you mean {meant}?" if (meant := nearest(name, valid)) else f"Use one of: {', '.join(valid)}."
            raise bad_argument(f"Unknown argument {name[:64]!r}.", advice)


def given_settings(keywords: Mapping[str, Any], settings: Sequence[Setting], other_names: Iterable[str] = ()) -> Given:
    """A keyword that is None counts as left out. `other_names` are only for suggestions after a typo."""
    refuse_unknown(keywords, [*(setting.name for setting in settings), *other_names])
    given = (setting for setting in settings if keywords.get(setting.name) is not None)
    parsed = {setting.field: checked(setting.name, setting.type.parse, keywords[setting.name]) for setting in given}
    return with_real_folder(parsed)


def _open(config: ConfigPath) -> Context:
    return open_context(None if config is None else HOST.real_path(checked("config", options.parse_path, config)))


def _session_id(session: Session) -> str:
    return str(checked("session", options.parse_text, session.session_id if isinstance(session, Envelope) else session))
