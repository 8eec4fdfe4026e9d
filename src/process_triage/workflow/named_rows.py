"""The rows of a plan that `pt kill NAME` and `pt kill --started-by` reach."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from process_triage.judge.selection import answers_to, holds_roots_process, is_old_enough, is_zombie, rows_named, select
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.errors import ErrorCode, TriageError, bad_argument, problem
from process_triage.model.outcomes import Result
from process_triage.model.replies import Plan
from process_triage.model.settings import Action
from process_triage.model.units import count_of, format_duration
from process_triage.options import Selection
from process_triage.render.text import scope
from process_triage.workflow.apply.results import untouched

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
