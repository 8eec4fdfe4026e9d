"""`--include-prose`: a reply in a few sentences."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import asdict

from process_triage.model.bundle import BundleReply
from process_triage.model.candidate import Candidate, Target
from process_triage.model.introspection import IntrospectReply, InvestigateReply
from process_triage.model.outcomes import ActionOutcome, Applied, Verified
from process_triage.model.pressure import NEARLY_FULL, Pressure
from process_triage.model.replies import (
    Capabilities,
    Diff,
    Envelope,
    Explanation,
    Kept,
    Plan,
    ProseSummary,
    Sessions,
    SnapshotReply,
    Summary,
)
from process_triage.model.running import SHORT_ID, Running, RunningFamily, Starter, StarterKind
from process_triage.model.units import count_of, format_size
from process_triage.render.outcomes import VERIFIED
from process_triage.render.resources import shortage_sentence
from process_triage.render.text import caveats, first_few, printable

MOST_NAMED = 5
NOTHING_TO_DO = "Nothing to do."
LONGEST_ID = 16
STARTER_WORDS: dict[StarterKind, str] = {
    "agent": "agent session",
    "ci": "CI job",
    "run": "pt run",
    "test": "test run",
    "container": "container",
    "terminal": "terminal",
}


def prose_summary(reply: Envelope) -> ProseSummary:
    executive, actions, rationale = _sentences(reply)
    if reply.error:
        executive, actions = f"{executive} {reply.error.message}", f"{actions} {reply.error.recovery_action}"
    one_line = printable(" ".join(executive.split())).replace('"', "'").replace("\\", "/")
    return ProseSummary(one_line, printable(actions.strip() or NOTHING_TO_DO), printable(rationale or one_line))


def _sentences(reply: Envelope) -> tuple[str, str, str]:
    match reply:
        case Plan():
            return _plan(reply)
        case Explanation():
            verdicts = (f"{_name(each)} is {each.classification}." for each in reply.candidates)
            return _some(verdicts), _recommendations(reply.candidates), _rationales(reply.candidates)
        case Applied():
            outcomes = (f"{each.action} {_name(each.target)}: {each.outcome}." for each in reply.results)
            refusals = (each.error.message for each in reply.results if each.error)
            return applied_sentence(reply), _some(outcomes), _some(refusals)
        case Verified():
            fates = (f"{_name(each.target)}: {VERIFIED[each.outcome].word}." for each in reply.action_outcomes)
            return (
                verified_sentence(reply.action_outcomes),
                _some(fates),
                _some(filter(None, (each.note for each in reply.action_outcomes))),
            )
        case Diff():
            changes = (f"{_name(each.target)}: {each.field} is now {each.after}." for each in reply.changes)
            return diff_sentence(reply), _recommendations(reply.new + reply.changed), _some(changes)
        case SnapshotReply():
            recorded = f"Recorded {count_of(reply.summary.total_scanned, 'process', 'processes')} on {reply.host_id}."
            return recorded, f"To find the leaks among them: pt agent plan --session {reply.session_id}", ""
        case IntrospectReply(diagnosis=diagnosis):
            return diagnosis.summary, _some(diagnosis.next_steps), _some(diagnosis.evidence)
        case InvestigateReply(findings=findings):
            troubled = [each.diagnosis for each in findings if each.diagnosis.severity != "none"]
            looked = f"Looked at {count_of(len(findings), 'process', 'processes')}; {len(troubled)} with a problem."
            steps = (step for each in troubled for step in each.next_steps[:1])
            return looked, _some(steps), _some(each.summary for each in troubled)
        case Sessions(sessions=sessions):
            resumable = [each for each in sessions if each.resumable]
            counted = f"{count_of(len(sessions), 'session')}, {len(resumable)} interrupted."
            return counted, _some(f"Run: {each.next_command}." for each in resumable), ""
        case Capabilities(capabilities=checks):
            short = [each for each in checks if each.status != "ok"]
            passed = f"{len(checks) - len(short)} of {len(checks)} checks pass on {reply.host_id}."
            return passed, _some(filter(None, (each.remedy for each in short))), _some(each.detail for each in short)
        case Running(groups=groups):
            sizes = (f"{starter_text(each.started_by)}: {format_size(each.memory_at_most_mb)}." for each in groups)
            marked = (row for each in groups for row in each.families if row.is_marked)
            actions = (f"{str(row.recommended_action).capitalize()} {_name(row)}." for row in marked)
            return running_sentence(reply), _some(actions), _some(sizes)
        case Pressure():
            return pressure_sentence(reply), "Run: pt clean" * any(use.freed_by_clean for use in reply.with_swap), ""
        case Kept():
            return f"{count_of(len(reply.pins), 'family is', 'families are')} pinned.", "", ""
        case BundleReply():
            return f"The bundle of {reply.session_id} is intact. {privacy_sentence(reply)}", "", ""
    return f"{reply.command} {'failed' if reply.error else 'finished'} on {reply.host_id}.", "", ""


def _plan(plan: Plan) -> tuple[str, str, str]:
    summary = plan.summary
    found = "nothing to clean"
    if summary.kill_recommended or summary.review_recommended:
        found = (
            f"{count_of(summary.kill_recommended, 'abandoned family', 'abandoned families')} to kill, using "
            f"{format_size(summary.total_recoverable_mb)}, and {summary.review_recommended} to review"
        )
    young = f" {too_young(summary)}." if summary.too_young else ""
    scanned = count_of(summary.total_scanned, "process", "processes")
    executive = f"Scanned {scanned} on {plan.host_id} and found {found}.{_launchers(plan.candidates)}{young}"
    executive = " ".join((executive, *caveats(plan)))
    rationale = _rationales(plan.candidates) or "No selected family is abandoned or misbehaving."
    return executive, _recommendations(plan.candidates), rationale


def _launchers(candidates: Sequence[Candidate]) -> str:
    listed = (each for each in candidates if each.recommended_action != "spare")
    tally = Counter(each.started_by.name for each in listed if each.started_by)
    shares = ", ".join(f"{name} started {count}" for name, count in tally.most_common(MOST_NAMED))
    return f" Of these, {shares}." if shares else ""


def applied_sentence(applied: Applied) -> str:
    summary, refused = applied.summary, sum(result.gate is not None for result in applied.results)
    if not (applied.results or applied.actions):
        return NOTHING_TO_DO
    if applied.dry_run:
        parts = [f"Dry run: would act on {count_of(len(applied.actions), 'family', 'families')}"]
    else:
        parts = [f"Acted on {summary.successful} of {count_of(summary.total, 'family', 'families')}"]
        parts += [f"freed {format_size(summary.memory_freed_mb)}"] if summary.memory_freed_mb else []
    failed = sum(result.outcome == "failed" and result.gate is None for result in applied.results)
    parts += [f"{count} {what}" for what, count in {"refused": refused, "failed": failed}.items() if count]
    return ", ".join(parts) + "."


def starter_text(starter: Starter | None) -> str:
    """Such as "claude 3f2a9c01 ended". A long id is cut."""
    if starter is None:
        return "everything else"
    id_ = starter.id or ""
    if len(id_) > LONGEST_ID:  # a random one is told by its start, and a build's name by its end
        digits = re.search(f"[0-9a-f]{{{SHORT_ID}}}", id_)
        id_ = digits[0] if digits else id_.removeprefix(f"{starter.name}-")[-LONGEST_ID:]
    state = {"running": "", "ended": "ended", "unknown": "?"}[starter.state]
    return " ".join(filter(None, (starter.name, id_, state)))


def running_sentence(reply: Running) -> str:
    """What each kind of starter holds."""
    parts = []
    for kind, word in STARTER_WORDS.items():
        if groups := [each for each in reply.groups if each.started_by and each.started_by.kind == kind]:
            ended = sum(each.started_by.state == "ended" for each in groups if each.started_by)
            size = format_size(sum(each.memory_at_most_mb for each in groups))
            parts.append(f"{count_of(len(groups), word)}{f' ({ended} ended)' * bool(ended)}: {size}.")
    return " ".join(parts) or "No agent session, CI job, terminal or container is among these."


def pressure_sentence(reply: Pressure) -> str:
    short = [shortage_sentence(use) for use in reply.with_swap if use.is_running_out]
    return " ".join(short) or f"Nothing is over {NEARLY_FULL:.0%} full."


def too_young(summary: Summary) -> str:
    return f"{count_of(summary.too_young, 'possible leak')} started too recently to check"


def verified_sentence(outcomes: Sequence[ActionOutcome]) -> str:
    if not outcomes:
        return "Nothing was applied, so there is nothing to verify."
    worked = sum(VERIFIED[each.outcome].kind == "good" for each in outcomes)
    return f"Verified: {worked} of {count_of(len(outcomes), 'action')} worked."


def diff_sentence(diff: Diff) -> str:
    return ", ".join(f"{count} {name}" for name, count in asdict(diff.summary).items()) + "."


def privacy_sentence(bundle: BundleReply) -> str:
    secrets = (
        "Recognised secrets are masked." if bundle.secrets_masked else "It contains text that looks like a secret."
    )
    hosts = "the host's name" if bundle.contains_host_names else "no host name"
    users = "user names" if bundle.contains_user_names else "no user name"
    return f"{secrets} It contains {hosts} and {users}, besides paths and command lines."


def _name(family: Candidate | Target | RunningFamily) -> str:
    return f"{family.cmd_short} (PID {family.pid})"


def _recommendations(candidates: Sequence[Candidate]) -> str:
    listed = (each for each in candidates if each.recommended_action != "spare")
    return _some(f"{each.recommended_action.capitalize()} {_name(each)}." for each in listed)


def _rationales(candidates: Sequence[Candidate]) -> str:
    return _some(f"PID {each.pid}: {each.action_rationale}" for each in candidates)


def _some(sentences: Iterable[str]) -> str:
    return " ".join(first_few(list(sentences), MOST_NAMED, "And {} more."))
