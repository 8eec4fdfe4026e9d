"""One family's verdict and its evidence, for `explain`; and `pt why`, which sets them beside the diagnosis."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import astuple

from process_triage.model.candidate import Candidate, Derivation
from process_triage.model.introspection import SEVERITIES, Holding, Introspection, Why
from process_triage.model.settings import CLASSES
from process_triage.render import family
from process_triage.render.columns import Column
from process_triage.render.diagnosis import answer_text, diagnosis_after_verdict, introspection_text
from process_triage.render.page import Page, blocks
from process_triage.render.text import first_few, pids_text

MOST_MEMBERS_SHOWN = 12
MOST_USES_SHOWN = 3


def why_text(why: Why, page: Page) -> str:
    """Among the holders of a port or path, the worst off comes first."""
    candidate_of = {member.pid: each for each in why.candidates for member in each.members}
    candidate_of |= {each.pid: each for each in why.candidates}
    by_family: dict[int, list[Introspection]] = defaultdict(list)
    for found in sorted(why.introspections, key=lambda each: SEVERITIES.index(each.diagnosis.severity)):
        by_family[candidate_of.get(found.pid, why.candidate).pid].append(found)
    (first, reports), *others = ((candidate_of[top], reports) for top, reports in by_family.items())
    return blocks(
        page.stacked(*(page.paragraph(each, "yellow") for each in why.running_out)),
        _answer(first, reports, _holders_sentence(why.holders), page),
        *(_further_holder(candidate, reports, page) for candidate, reports in others),
    )


def _further_holder(candidate: Candidate, reports: Sequence[Introspection], page: Page) -> str:
    if candidate.recommended_action == "spare" and reports[0].diagnosis.severity == "none":
        return blocks(*(answer_text(each, page) for each in reports))
    return _answer(candidate, reports, "", page)


def _answer(candidate: Candidate, reports: Sequence[Introspection], holders: str, page: Page) -> str:
    worst, *others = reports
    if _may_be_abandoned(candidate) and worst.diagnosis.severity in ("low", "none"):
        parts = [candidate_text(candidate, page, holders), *(diagnosis_after_verdict(each, page) for each in reports)]
    else:
        parts = [introspection_text(worst, page, holders), *(introspection_text(each, page) for each in others)]
        parts.append(_brief_verdict(candidate, worst.pid, page))
    return blocks(*parts, _next_step(candidate, any(each.diagnosis.next_steps for each in reports), page))


def _may_be_abandoned(candidate: Candidate) -> bool:
    """Whether it is listed as a leak, however doubtful, and not for misbehaving."""
    is_troubled = candidate.classification in ("useful_bad", "zombie")
    return candidate.recommended_action == "kill" or (candidate.recommended_action == "review" and not is_troubled)


def _holders_sentence(holders: Sequence[Holding]) -> str:
    pids_by_use = defaultdict(list)
    for holder in holders:
        pids_by_use[holder.how].append(holder.pid)
    uses = [f"{'Each of ' * (len(pids) > 1)}{pids_text(pids)} {how}." for how, pids in pids_by_use.items()]
    return " ".join(first_few(uses, MOST_USES_SHOWN, "Others use it too."))


def _brief_verdict(candidate: Candidate, pid_asked_about: int, page: Page) -> str:
    whose = "" if candidate.pid == pid_asked_about else f" on its family, under PID {candidate.pid}"
    verdict = f"Verdict{whose}: {candidate.recommended_action}. {candidate.action_rationale}"
    launchers = (f"{each.label} {' '.join(each.texts)}" for each in family.launcher_section(candidate))
    cautions = family.cautions(candidate) if candidate.recommended_action != "spare" else ()
    return page.stacked(
        *map(page.paragraph, (verdict, *launchers)), *(page.paragraph(caution, "yellow") for caution in cautions)
    )


def candidate_text(candidate: Candidate, page: Page, holders: str = "") -> str:
    facts = (*family.launcher_section(candidate), *family.particulars(candidate))
    weighed = family.evidence_sections(candidate, says_if_none=False)
    title = page.heading(f"PID {candidate.pid}, {candidate.cmd_short}: {candidate.recommended_action}")
    return blocks(
        page.stacked(title, page.paragraph(candidate.action_rationale), holders and page.paragraph(holders)),
        page.facts((fact.label, " ".join(fact.texts)) for fact in facts),
        *(f"{section.label}:\n{page.bullets(section.texts)}" for section in weighed),
        *(page.paragraph(caution, "yellow") for caution in family.cautions(candidate)),
        _members(candidate, page),
    )


def _members(candidate: Candidate, page: Page) -> str:
    if len(candidate.members) < 2:
        return ""
    tree = "\n".join(family.tree_lines(candidate.members, MOST_MEMBERS_SHOWN))
    return "Family:\n" + page.verbatim(tree if page.has_unicode else tree.translate(str.maketrans("├└│─", "|`|-")))


def _next_step(candidate: Candidate, follows_other_steps: bool, page: Page) -> str:
    if candidate.recommended_action == "spare" or candidate.protected:
        return ""
    action = candidate.offered_action
    flag = "" if action == "kill" else f" --action {action}"
    steps = [(f"pt kill {candidate.pid}{flag}", "asks first"), (f"pt keep {candidate.pid}", "protect it instead")]
    return f"{'Or' if follows_other_steps else 'Next'}:\n{page.commands(steps)}"


def derivation_text(candidate: Candidate, derivation: Derivation, page: Page) -> str:
    columns = [*(Column(name, is_numeric=True) for name in CLASSES), Column("TERM")]
    rows = [
        (*(f"{value:.4f}" for value in astuple(derivation.prior)), "prior"),
        *((*(f"{value:.2f}" for value in astuple(term.log_likelihood)), term.evidence) for term in derivation.terms),
        (*(f"{value:.4f}" for value in astuple(candidate.posterior)), "posterior"),
    ]
    decision = derivation.decision
    losses = ", ".join(f"{action} {loss:.3g}" for action, loss in decision.expected_loss.items())
    return blocks(
        page.heading(f"Derivation for PID {candidate.pid} (terms are log likelihoods)"),
        page.table(columns, rows),
        page.paragraph(f"Expected loss: {losses}. Allowed: {', '.join(decision.allowed)}. Chosen: {decision.action}."),
    )
