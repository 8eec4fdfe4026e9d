"""One family's verdict, evidence and diagnosis, for `pt why`, `explain`, `introspect` and `investigate`."""

from collections.abc import Sequence

from msgspec.structs import astuple

from process_triage.model.candidate import Candidate, Derivation
from process_triage.model.introspection import Finding, Introspection, IntrospectReply, Vitals, Why
from process_triage.model.settings import CLASSES
from process_triage.model.units import format_size
from process_triage.render import family
from process_triage.render.columns import Column
from process_triage.render.page import WIDEST_PROSE, Page, blocks
from process_triage.render.text import first_few

MOST_MEMBERS_SHOWN = 12
MOST_HOLDERS_SHOWN = 20
MOST_TAIL_LINES = 10


def why_text(why: Why, page: Page) -> str:
    holders = first_few([f"PID {each.pid} {each.how}." for each in why.holders], MOST_HOLDERS_SHOWN, "And {} more.")
    parts = ["\n".join(map(page.paragraph, holders))]
    for candidate in {each.start_id: each for each in why.candidates}.values():
        pids = {candidate.pid, *(member.pid for member in candidate.members)}
        found = [each for each in why.introspections if each.pid in pids]
        parts += [candidate_text(candidate, page), *(introspection_text(each, page) for each in found)]
        parts += [_next_step(candidate, any(each.diagnosis.next_steps for each in found), page)]
    return blocks(*parts)


def candidate_text(candidate: Candidate, page: Page) -> str:
    facts = (*family.launcher_section(candidate), *family.particulars(candidate))
    weighed = family.evidence_sections(candidate, says_if_none=False)
    title = page.heading(f"PID {candidate.pid}, {candidate.cmd_short}: {candidate.recommended_action}")
    return blocks(
        f"{title}\n{page.paragraph(candidate.action_rationale)}",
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


def introspection_text(found: Introspection | IntrospectReply, page: Page) -> str:
    """The diagnosis, then the facts behind it. Commands, frames and quoted output are never wrapped."""
    if page.is_markdown:
        return page.verbatim(introspection_text(found, Page(WIDEST_PROSE, encoding=page.encoding)))
    diagnosis, vitals = found.diagnosis, found.snapshot
    verdict = page.paragraph(diagnosis.summary, first="  "), page.bullets(diagnosis.evidence)
    figures = _vitals(vitals) if vitals else "", _errors(found)
    no_output = vitals and found.stdout_unavailable
    return blocks(
        "\n".join(filter(None, (f"Diagnosis: {diagnosis.state}", *verdict))),
        "\n".join(page.paragraph(text) for text in figures if text),
        page.paragraph(f"No output to show. {no_output}") if no_output else "",
        *(_listed(title, _quoted(tail), page) for title, tail in tails(found) if tail),
        *(_listed(f"Stack of PID {each.pid}, thread {each.thread}:", each.frames, page) for each in found.stacks or ()),
        page.paragraph(f"No stack. {found.stacks_unavailable}") if found.stacks_unavailable else "",
        _listed("Next:", diagnosis.next_steps, page) if diagnosis.next_steps else "",
    )


def findings_text(findings: Sequence[Finding], page: Page) -> str:
    """A few lines for each finding, in the order given."""
    if page.is_markdown:
        return page.verbatim(findings_text(findings, Page(WIDEST_PROSE, encoding=page.encoding)))
    if not findings:
        return page.paragraph(
            "Nothing found: no agent or matching process runs, and none is stuck. Try --patterns NAME."
        )
    return blocks(*(_finding(each, page) for each in findings), f"For the evidence: pt why {findings[0].pid}")


def _finding(found: Finding, page: Page) -> str:
    diagnosis = found.diagnosis
    notes = diagnosis.summary, found.plan_rationale and f"Plan: {found.plan_rationale}", _errors(found)
    lines = [page.paragraph(f"{found.pid}  {found.cmd_short or '?'}  {diagnosis.state}")]
    lines += [page.paragraph(note, first="  ") for note in notes if note]
    if diagnosis.severity != "none":
        lines += [page.line(f"  Next: {step}") for step in diagnosis.next_steps[:1]]
    return "\n".join(lines)


def _vitals(vitals: Vitals) -> str:
    cpu = "?" if vitals.cpu_percent is None else f"{vitals.cpu_percent:.0f}%"
    descriptors, connections = ("?" if count is None else count for count in (vitals.num_fds, vitals.num_connections))
    return (
        f"Process: {vitals.status}, started {vitals.started_at}, CPU {cpu}, memory {format_size(vitals.rss_mb)}, "
        f"descriptors {descriptors}, connections {connections}"
    )


def _errors(found: Introspection | IntrospectReply) -> str:
    rows = ((kind, count, found.error_signals.get(kind, 0)) for kind, count in found.error_counts.items())
    counts = ", ".join(
        f"{kind} {count} ({'undated' if recent is None else f'{recent} in the last minute'})"
        for kind, count, recent in rows
        if count or recent
    )
    return counts and f"Errors in its latest output: {counts}"


def tails(found: Introspection | IntrospectReply) -> list[tuple[str, str]]:
    """A title and the last lines, for each stream that could be read."""
    both = ("Output", found.stdout_source, found.stdout_tail), ("Error output", found.stderr_source, found.stderr_tail)
    return [(f"{name}, from {source}:", tail) for name, source, tail in both if tail is not None]


def _quoted(tail: str) -> list[str]:
    return [f"| {line.expandtabs(4)}" for line in tail.split("\n")[-MOST_TAIL_LINES:]]


def _listed(title: str, lines: Sequence[str], page: Page) -> str:
    return "\n".join((page.paragraph(title), *(page.line(f"  {line}") for line in lines)))
