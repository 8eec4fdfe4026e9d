"""Results of actions, and the reply that sums them up."""

from collections.abc import Sequence

from process_triage.context import Context, stamp
from process_triage.model.candidate import Target
from process_triage.model.errors import ErrorCode, Problem, problem
from process_triage.model.outcomes import Applied, Outcome, Result, Verification, summary_of
from process_triage.model.replies import Gate, PlannedAction
from process_triage.model.settings import Action


def untouched(
    target: Target,
    action: Action,
    outcome: Outcome = "skipped",
    *,
    warnings: Sequence[str] = (),
    gate: Gate | None = None,
    error: Problem | None = None,
    is_gone: bool = False,
) -> Result:
    return Result(target, action, outcome, 0, tuple(warnings), gate, error, Verification(is_gone, None, 0.0))


def applied(
    context: Context,
    session_id: str,
    results: Sequence[Result],
    *,
    would_do: tuple[PlannedAction, ...] | None = None,
    error: Problem | None = None,
) -> Applied:
    """`would_do` makes it a dry run's."""
    return Applied(
        **stamp("apply", session_id),
        dry_run=would_do is not None,
        results=tuple(results),
        summary=summary_of(results),
        actions=would_do or (),
        error=error or _worst(results),
        warnings=tuple(context.warnings),
    )


def _worst(results: Sequence[Result]) -> Problem | None:
    """A failure wins over a refusal."""
    failures = [result.error for result in results if result.outcome == "failed" and result.error]
    refusals = [result.error for result in results if result.gate and result.error]
    if not failures:
        return next(iter(refusals), None)
    all_were_denied = all(failure.code is ErrorCode.PERMISSION_DENIED for failure in failures)
    if all_were_denied and not refusals and not any(result.outcome == "success" for result in results):
        return failures[0]
    message = f"{len(failures)} of {len(results)} actions failed. {failures[0].message}"
    return problem(ErrorCode.ACTION_FAILED, message, failures[0].recovery_action, **failures[0].details)
