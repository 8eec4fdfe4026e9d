"""What `pt clean` and `pt kill` add to `apply`: finding the named families, and verifying in the same breath."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import asdict, replace

from process_triage.context import Context
from process_triage.host import HOST
from process_triage.judge.selection import (
    NO_FILTER,
    answers_to,
    holds_roots_process,
    is_old_enough,
    is_zombie,
    rows_named,
    select,
)
from process_triage.look import not_there
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.errors import ErrorCode, TriageError, bad_argument, problem
from process_triage.model.outcomes import Applied, ApplyRequest, Cleaned, Result
from process_triage.model.replies import Plan
from process_triage.model.settings import Action
from process_triage.model.units import count_of, format_duration
from process_triage.options import Selection
from process_triage.render.text import scope
from process_triage.store.paths import StorageError
from process_triage.workflow.apply import apply, results
from process_triage.workflow.apply.pipeline import OnEvent
from process_triage.workflow.apply.results import untouched
from process_triage.workflow.apply.targets import orders_for
from process_triage.workflow.explain import explain
from process_triage.workflow.locate import Subject, holders_of, topmost
from process_triage.workflow.plan import make_plan, plan_session
from process_triage.workflow.verify import verify


class Aim(Struct, frozen=True):
    request: ApplyRequest
    families: Sequence[Candidate]  # that the request will reach
    passed_over: Sequence[Result] = ()  # rows that matched a name or a launcher, and are left alone


def aim(context: Context, request: ApplyRequest, subjects: Sequence[Subject]) -> Aim:
    """A port stands for its listener's family, and a name for the listed rows that bear it. With no subject, the
    request's `started_by` picks the rows.

    The request comes back tied to a session, which fixes their identities however long a person takes to answer.
    """
    narrow, names = request.narrow or NO_FILTER, [subject.name for subject in subjects if subject.name]
    if not subjects and narrow.started_by is None:
        raise bad_argument("Nothing is named.", "Give a PID, :PORT or NAME, or --started-by LAUNCHER.")
    picks_rows = bool(names) or not subjects
    if picks_rows and narrow.goal:
        raise bad_argument("--goal chooses only among the families marked kill.", "Use it with pt clean.")
    pids = [subject.pid for subject in subjects if subject.pid]
    holders = (holders_of(context, subject, is_to_end=True) for subject in subjects)
    listeners = [pid for some in holders for pid in topmost([holder.pid for holder in some])]
    chosen = request.selection or context.config.selection
    selection = replace(chosen, min_age_s=0)  # a PID or a port names a family of any age
    if picks_rows and (request.session_id is None or context.store.sessions.plan(request.session_id) is None):
        # A cap counts the rows that match, not those that rank above them.
        narrow = replace(narrow, min_age_s=chosen.min_age_s, max_candidates=chosen.max_candidates)
        selection = replace(selection, max_candidates=None)
    if request.session_id is not None:
        plan = plan_session(context, request.session_id, selection)
    elif absent := [pid for pid in pids if HOST.process(pid) is None]:
        raise not_there(absent[0], None)
    else:
        plan = make_plan(context, selection, named=(*pids, *listeners))
    session_id = str(plan.session_id)
    copies = []
    for family in explain(context, pids=listeners, session_id=session_id).candidates if listeners else ():
        own = [] if family.pid in pids else _copies_with(family, listeners)
        copies += own
        pids += own or [family.pid]
    passed_over, typed = [], set(pids)
    include_root = request.includes_root(plan.selection)
    for row in find_rows(plan, names, narrow, context.warn) if picks_rows else ():
        if row.pid not in typed and (result := reason_to_pass_over(row, request.action, include_root=include_root)):
            passed_over.append(result)
        else:
            pids.append(row.pid)
    aimed = replace(request, session_id=session_id, pids=tuple(dict.fromkeys(pids)), without_siblings=tuple(copies))
    return Aim(aimed, [order.candidate for order in orders_for(context, aimed, plan)[0]], passed_over)


def _copies_with(family: Candidate, listeners: Sequence[int]) -> list[int]:
    """In a pile, a port names only the copy that listens on it. Empty for any other family."""
    if all(fact.name != "pile" for fact in family.evidence.observations) or family.evidence.owner != "present":
        return []
    root_of: dict[int, int] = {}
    for member in family.members:
        root_of[member.pid] = root_of.get(member.ppid, member.pid)
    return [root_of[pid] for pid in listeners if pid in root_of]


def act(context: Context, aimed: Aim, on_event: OnEvent = None) -> Applied:
    """`apply`, with a result for each row that was passed over too."""
    request = aimed.request
    if not (request.recommended or request.pids):
        would_do = () if request.dry_run else None
        return results.applied(context, str(request.session_id), aimed.passed_over, would_do=would_do)
    done = apply(context, request, on_event)
    whole = results.applied(context, str(done.session_id), (*done.results, *aimed.passed_over), error=done.error)
    return replace(done, results=whole.results, summary=whole.summary, error=whole.error)


def preview(context: Context, aimed: Aim) -> Applied:
    """A dry run under the terms that a yes would give, so that it shows only refusals that would stand."""
    return act(context, replace(aimed, request=replace(aimed.request, dry_run=True, confirmed_at_terminal=True)))


def as_confirmed(aimed: Aim, shown: Applied) -> Aim:
    """A yes covers what the preview would do. A family shown as refused stays out, even if its gate now opens."""
    agreed = {planned.target.pid: planned.target.start_id for planned in shown.actions}
    pids = tuple(pid for pid in aimed.request.pids if pid in agreed)
    request = replace(aimed.request, pids=pids, only_start_ids=set(agreed.values()), confirmed_at_terminal=True)
    return Aim(request, aimed.families)


def verified(context: Context, applied: Applied, settle_s: float) -> Cleaned:
    """The reply of `apply`, with that of `verify` if anything was done. A failed action wins over a refusal."""
    cleaned = replace(Cleaned(**asdict(applied)), command="clean")
    was_interrupted = applied.error is not None and applied.error.code is ErrorCode.INTERRUPTED
    if applied.dry_run or was_interrupted or not applied.summary.successful or applied.session_id is None:
        return cleaned
    try:
        found = verify(context, applied.session_id, settle_s=settle_s)
    except StorageError as failure:  # the results must still be told
        message = f"{failure.problem.message} The run had finished, but is not verified."
        remedy = f"Free some space or fix its permissions, then: pt agent verify --session {applied.session_id}"
        return replace(cleaned, error=problem(ErrorCode.IO_ERROR, message, remedy))
    return replace(
        cleaned,
        error=found.error or applied.error,
        verification=found.verification,
        action_outcomes=found.action_outcomes,
        resource_summary=found.resource_summary,
    )


ANY_AGE = "To reach younger ones, add --min-age 0."


def find_rows(plan: Plan, names: Sequence[str], narrow: Selection, warn: Callable[[str], None]) -> list[Candidate]:
    """Raises if a name, or the selection alone, finds none: a typo must not pass for a clean-up."""
    of_any_age = select(plan.candidates, replace(narrow, min_age_s=0, max_candidates=None))
    listed = [row for row in of_any_age if is_old_enough(row, narrow)]
    for name in names or (None,):
        if not rows_named(listed, [name] if name else ()):
            raise _no_match(plan, of_any_age, name, narrow)
    rows = rows_named(listed, names)
    if young := len(rows_named(of_any_age, names)) - len(rows):
        warn(f"Left alone: {count_of(young, 'more family', 'more families')}, {_youth(narrow)}. {ANY_AGE}")
    return rows[: narrow.max_candidates]


def _youth(narrow: Selection) -> str:
    return f"under {format_duration(narrow.min_age_s)} old"


def _no_match(plan: Plan, rows: Sequence[Candidate], name: str | None, narrow: Selection) -> TriageError:
    launcher, names = narrow.started_by, [name] if name else []
    wanted = " and ".join(filter(None, (name and f"is named {name!r}", launcher and f"was started by {launcher!r}")))
    if rows_named(rows, names):
        return bad_argument(f"Everything that {wanted} is {_youth(narrow)}, so pt does not list it yet.", ANY_AGE)
    if spared := next((row for row in rows if not name or answers_to(row, names)), None):
        message = f"Everything that {wanted} is spared, such as PID {spared.pid} ({spared.reason})."
        return bad_argument(message, f"See why: pt why {spared.pid}")
    seen = f" (it sees {scope(plan.summary)})" if scope(plan.summary) else ""
    message = f"Nothing that pt lists {wanted}{seen}."
    if name and (similar := rows_named(rows, [f"*{name}*"])):
        return bad_argument(message, f"A name must be a whole word. Did you mean {similar[0].cmd_short!r}?")
    if plan.summary.too_young:  # only a stored plan has left any out
        return bad_argument(message, "This session's plan leaves out young processes. Drop --session, add --min-age 0.")
    return bad_argument(message, "See the list: pt --min-age 0. To end what is not on it, give a PID or :PORT.")


def reason_to_pass_over(row: Candidate, action: Action, *, include_root: bool) -> Result | None:
    """A name matches rows that nobody picked one by one, so one that the action does not fit is no failure."""
    target = target_of(row)
    if is_zombie(row) and action != "reap":
        note = f"It is a zombie, which has ended already. To have it reaped: pt kill {row.pid} --action reap"
        return untouched(target, action, warnings=[note])
    if action == "reap" and not is_zombie(row):
        return untouched(target, action, warnings=["It is not a zombie."])
    # The gate takes a target's PID as leave to end root's process, and here nobody typed one.
    if holds_roots_process(row) and not include_root and action != "resume":
        message = f"PID {row.pid} is protected: it is root's, and --include-root was not given."
        refusal = problem(ErrorCode.PROTECTED_PROCESS, message, "Add that flag, or give its PID.")
        return untouched(target, action, gate="not_protected", error=refusal)
    return None
