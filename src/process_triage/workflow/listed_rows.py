"""Which of a plan's rows `pt kill NAME` and `pt kill --started-by` reach, and which they pass over."""

from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.judge.selection import answers_to, holds_roots_process, is_zombie, rows_named, select
from process_triage.model.candidate import Candidate, target_of
from process_triage.model.errors import ErrorCode, TriageError, bad_argument, problem
from process_triage.model.outcomes import Result
from process_triage.model.replies import Plan
from process_triage.model.settings import Action, Selection
from process_triage.workflow.results import untouched


def find_rows(plan: Plan, names: Sequence[str], narrow: Selection) -> list[Candidate]:
    """Raises if a name, or the selection alone, finds none: a typo must not pass for a clean-up."""
    selected = select(plan.candidates, replace(narrow, max_candidates=None))
    for name in names:
        if not rows_named(selected, [name]):
            spared = [row for row in selected if answers_to(row, [name])]
            raise _no_match(f"is named {name!r}", narrow.started_by, spared)
    if not (rows := rows_named(selected, names)):
        raise _no_match("", narrow.started_by, selected)
    return rows[: narrow.max_candidates]


def _no_match(by_name: str, launcher: str | None, spared: Sequence[Candidate]) -> TriageError:
    wanted = " and ".join(filter(None, (by_name, launcher and f"was started by {launcher!r}")))
    if spared:
        return bad_argument(
            f"All that {wanted} is spared, such as PID {spared[0].pid} ({spared[0].reason}).",
            f"See why: pt why {spared[0].pid}",
        )
    return bad_argument(
        f"Nothing that pt lists {wanted}.",
        "See the list: pt --min-age 0. To end a process that is not on it, give its PID or :PORT.",
    )


def reason_to_pass_over(row: Candidate, action: Action, *, include_root: bool) -> Result | None:
    """A name matches rows that nobody picked one by one, so one that the action does not fit is no failure."""
    target = target_of(row)
    if is_zombie(row) and action != "reap":
        note = f"It is a zombie, which has ended already. To have it collected: pt kill {row.pid} --action reap"
        return untouched(target, action, warnings=[note])
    if action == "reap" and not is_zombie(row):
        return untouched(target, action, warnings=["It is not a zombie."])
    # The gate takes a target's PID as leave to end root's process, and here nobody typed one.
    if holds_roots_process(row) and not include_root and action != "resume":
        message = f"PID {row.pid} is protected: it is root's, and --include-root was not given."
        refusal = problem(ErrorCode.PROTECTED_PROCESS, message, "Add that flag, or give its PID.")
        return untouched(target, action, gate="not_protected", error=refusal)
    return None
