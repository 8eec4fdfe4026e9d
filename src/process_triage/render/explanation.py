"""One family's verdict and evidence, for `pt why` and `explain`."""

from msgspec.structs import astuple

from process_triage.model.candidate import Candidate, Derivation
from process_triage.model.everyday import Why
from process_triage.model.replies import Explanation
from process_triage.model.settings import CLASSES
from process_triage.render import family
from process_triage.render.diagnosis import introspection_text
from process_triage.render.page import Column, Page, blocks

MOST_MEMBERS_SHOWN = 12
MOST_HOLDERS_SHOWN = 20


def explanation_text(explanation: Explanation, page: Page) -> str:
    return blocks(*(candidate_text(candidate, page) for candidate in explanation.candidates))


def why_text(why: Why, page: Page) -> str:
    holders = [page.paragraph(f"PID {each.pid} {each.how}.") for each in why.holders[:MOST_HOLDERS_SHOWN]]
    more = len(why.holders) - MOST_HOLDERS_SHOWN
    parts = ["\n".join([*holders, *([f"And {more} more."] if more > 0 else [])])]
    for candidate in {each.start_id: each for each in why.candidates}.values():
        pids = {candidate.pid, *(member.pid for member in candidate.members)}
        found = [each for each in why.introspections if each.pid in pids]
        parts += [candidate_text(candidate, page), *(diagnosis_text(introspection_text(each), page) for each in found)]
        parts += [_next_step(candidate, any(each.diagnosis.next_steps for each in found), page)]
    return blocks(*parts)


def diagnosis_text(text: str, page: Page) -> str:
    """Fits the diagnosis's own lines to the page. Commands and quoted output stay whole."""
    if page.is_markdown:
        return page.verbatim(text)
    lines, are_commands = [], False
    for line in text.split("\n"):
        content = line.lstrip(" -")
        is_whole = are_commands or len(line) <= page.width or content.startswith(("|", "Next:"))
        margin = line[: len(line) - len(content)]
        lines.append(page.line(line) if is_whole else page.paragraph(content, first=margin))
        are_commands = are_commands or line == "Next:"
    return "\n".join(lines)


def candidate_text(candidate: Candidate, page: Page) -> str:
    evidence = candidate.evidence
    facts = [*family.particulars(candidate), ("Ports", family.ports_text(evidence.ports))]
    weighed = {"For a kill": evidence.grounds, "Against a kill": evidence.vetoes, "Also seen": evidence.observations}
    title = page.heading(f"PID {candidate.pid}, {candidate.cmd_short}: {candidate.recommended_action}")
    return blocks(
        f"{title}\n{page.paragraph(candidate.action_rationale)}",
        page.facts(facts),
        *(f"{name}:\n{page.bullets(fact.detail for fact in some)}" for name, some in weighed.items() if some),
        *(page.paragraph(caution, "yellow") for caution in family.cautions(candidate)),
        _members(candidate, page),
    )


def _members(candidate: Candidate, page: Page) -> str:
    if len(candidate.members) < 2:
        return ""
    branches = family.process_tree(candidate.members)[0][:MOST_MEMBERS_SHOWN]
    plain = {} if page.encoding.lower().startswith("utf") else str.maketrans("├└│─", "|`|-")
    lines = [
        f"{guide.translate(plain)}{member.pid} {member.cmd_short}".replace("\n", " ") for guide, member in branches
    ]
    if hidden := len(candidate.members) - len(branches):
        lines.append(f"and {hidden} more")
    return "Family:\n" + page.verbatim("\n".join(lines))


def _next_step(candidate: Candidate, follows_other_steps: bool, page: Page) -> str:
    if candidate.recommended_action == "spare" or candidate.protected:
        return ""
    action = candidate.suggested_action or "kill"
    flag = "" if action == "kill" else f" --action {action}"
    steps = [(f"pt kill {candidate.pid}{flag}", "asks first"), (f"pt keep {candidate.pid}", "if it is meant to stay")]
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
