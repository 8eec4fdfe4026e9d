"""The Python API: `process_triage.plan`, `explain`, `apply` and `verify`.

Keyword arguments are the flags of `pt agent`, with underscores. Replies are frozen structs with the fields of its JSON,
and `.exit_code`. A call that has no reply to give raises TriageError. Calls may be made from any thread.
"""

import os
from collections.abc import Callable, Iterable
from typing import Any, Unpack

from msgspec.structs import replace

from process_triage.context import Context, open_context
from process_triage.judge.selection import NO_FILTER, select
from process_triage.model.errors import bad_argument
from process_triage.model.outcomes import Applied, ApplyRequest, Verified
from process_triage.model.replies import Envelope, Event, Explanation, Plan
from process_triage.model.settings import ACTIONS, Action
from process_triage.options import parse_duration_s
from process_triage.workflow import keywords
from process_triage.workflow.explain import explain as explain_processes
from process_triage.workflow.keywords import ApplyKeywords, Duration, SelectionKeywords, Texts, checked, switch
from process_triage.workflow.plan import make_plan, plan_session

Session = str | Envelope  # a session id, or any reply from that session
ConfigPath = str | os.PathLike[str] | None
Pids = int | Iterable[int]


def plan(*, session: Session | None = None, config: ConfigPath = None, **selection: Unpack[SelectionKeywords]) -> Plan:
    """Judges the processes and stores the plan in a new session. Touches none of them.

    With `session`, gives that session's plan again, and the selection only filters its `candidates`.
    """
    keywords.refuse_unknown(selection, keywords.SELECTION)
    changes = keywords.selection_changes(selection)
    with _open(config) as context:
        chosen = replace(context.config.selection, **changes)
        if session is None:
            return make_plan(context, chosen)
        stored = plan_session(context, _session_id(session), chosen)
        return replace(stored, candidates=tuple(select(stored.candidates, replace(NO_FILTER, **changes))))


def explain(
    pids: Pids = (),
    *,
    targets: Texts = (),
    session: Session | None = None,
    min_age: Duration | None = None,
    include_root: bool | None = None,
    job_over: bool | None = None,
    sample: Duration | None = None,
    deep: bool | None = None,
    config: ConfigPath = None,
) -> Explanation:
    """Judges any processes, healthy or young, named by PID or by start id. Each candidate has its `derivation`.

    It works from the snapshot of `session`, or else takes a fresh look.
    """
    given = {"min_age": min_age, "include_root": include_root, "job_over": job_over, "sample": sample, "deep": deep}
    with _open(config) as context:
        return explain_processes(
            context,
            pids=checked("pids", keywords.process_ids, pids),
            start_ids=checked("targets", keywords.texts, targets),
            session_id=None if session is None else _session_id(session),
            selection=replace(context.config.selection, **keywords.selection_changes(given)),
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
    from process_triage.workflow import apply as acting

    keywords.refuse_unknown(flags, [*keywords.SELECTION, *keywords.LIMITS, *(apply.__kwdefaults__ or ())])
    for name, value in {"recommended": recommended, "yes": yes, "dry_run": dry_run, "resume": resume}.items():
        checked(name, switch, value)
    if not (on_event is None or callable(on_event)):
        raise bad_argument("on_event is not callable.", "Pass a function that takes one event.")
    changes, limit_changes = keywords.selection_changes(flags), keywords.limit_changes(flags)
    request = ApplyRequest(
        session_id=None if session is None else _session_id(session),
        recommended=recommended,
        only_start_ids=None if only_targets is None else checked("only_targets", keywords.texts, only_targets),
        pids=checked("pids", keywords.process_ids, pids),
        start_ids=checked("targets", keywords.texts, targets),
        action=checked("action", keywords.one_of(ACTIONS), action),
        dry_run=dry_run,
        include_root=changes.get("include_root"),
    )
    if resume:
        return _resume(request.session_id, dry_run, on_event, config)
    if not (yes or dry_run):
        raise bad_argument("apply needs consent.", "Pass yes=True to act, or dry_run=True to see what would happen.")
    if not (recommended or request.pids or request.start_ids):
        raise bad_argument("No target is named.", "Pass recommended=True, pids or targets.")
    if only_targets is not None and not recommended:
        raise bad_argument("only_targets narrows the recommended kills.", "Pass recommended=True with it.")
    with _open(config) as context:
        request = replace(request, limits=replace(context.config.limits, **limit_changes))
        if session is None:
            request = replace(request, selection=replace(context.config.selection, **changes))
        elif changes:
            request = replace(request, narrow=replace(NO_FILTER, **changes))
        return acting.apply(context, request, on_event=on_event)


def verify(session: Session, *, settle: Duration = 2.0, config: ConfigPath = None) -> Verified:
    """Tells what became of each target of the session, after watching `settle` long for a respawn."""
    from process_triage.workflow.verify import verify as verify_session

    with _open(config) as context:
        return verify_session(context, _session_id(session), settle_s=checked("settle", parse_duration_s, settle))


def _resume(
    session_id: str | None, dry_run: bool, on_event: Callable[[Event], None] | None, config: ConfigPath
) -> Applied:
    from process_triage.workflow.apply import resume
    from process_triage.workflow.sessions import preview_resume

    if session_id is None:
        raise bad_argument("resume needs a session.", "`pt agent sessions` lists the interrupted ones.")
    with _open(config) as context:
        return preview_resume(context, session_id) if dry_run else resume(context, session_id, on_event=on_event)


def _open(config: ConfigPath) -> Context:
    return open_context(None if config is None else checked("config", keywords.path, config))


def _session_id(session: Any) -> str:
    return checked("session", keywords.text, session.session_id if isinstance(session, Envelope) else session)
