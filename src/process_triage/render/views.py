"""Any reply as text or Markdown."""

from collections.abc import Callable, Iterator
from typing import Any

from process_triage.model.bundle import BundleReply
from process_triage.model.introspection import IntrospectReply, InvestigateReply, Why
from process_triage.model.outcomes import Applied, Cleaned, Verified
from process_triage.model.pressure import Pressure
from process_triage.model.replies import (
    ENVELOPE_FIELDS,
    Capabilities,
    Diff,
    Document,
    Envelope,
    Event,
    Explanation,
    Kept,
    Plan,
    Sessions,
    SessionState,
    SnapshotReply,
)
from process_triage.model.running import Running
from process_triage.model.setup import SetupReply
from process_triage.model.units import count_of
from process_triage.render import diagnosis, explanation, prose
from process_triage.render.columns import Column
from process_triage.render.outcomes import Status, StatusKind, event_texts, status_of, status_row, verified_row
from process_triage.render.page import Page, blocks
from process_triage.render.pressure import pressure_text
from process_triage.render.running import running_text
from process_triage.render.setup import setup_text
from process_triage.render.shaping import BYTES_PER_TOKEN, Shape, row_lists, to_document
from process_triage.render.table import PID, WHAT, candidates_table, plan_text
from process_triage.render.text import HIDDEN_USERS, SANDBOX

OUTCOME_COLUMNS = (PID, WHAT, Column("ACTION", drop_order=1), Column("RESULT"), Column("DETAIL"))
SESSION_KINDS: dict[SessionState, StatusKind] = {"running": "warning", "interrupted": "bad"}
CAPABILITY_KINDS: dict[str, StatusKind] = {"ok": "good", "limited": "warning", "missing": "bad"}
CUT_NOTE = "[Cut by --max-tokens. apply still acts on the rows left out.]\n"


def render_text(reply: Envelope, shape: Shape, page: Page, view: Callable[[Page], str] | None = None) -> str:
    if shape.fields:
        text = _document_text(to_document(reply, Shape(fields=shape.fields)), page)
    else:
        text = view(page) if view else _view(reply, page, shape)
    candidates = getattr(reply, "candidates", ())
    if shape.verbose and isinstance(reply, Plan) and not shape.fields:
        text = blocks(*(explanation.candidate_text(each, page) for each in candidates), text)
    if shape.galaxy_brain:
        derived = (each for each in candidates if each.derivation)
        text = blocks(text, *(explanation.derivation_text(each, each.derivation, page) for each in derived))
    if shape.include_prose:
        summary = prose.prose_summary(reply)
        text = blocks(
            *map(page.paragraph, dict.fromkeys((summary.executive, summary.actions, summary.rationale))), text
        )
    return _within(f"{text}\n" if text else "", shape.max_tokens)


def warnings_beside_text(reply: Envelope, shape: Shape) -> list[str]:
    """A plan's own text says what was out of view."""
    said = (SANDBOX, HIDDEN_USERS) if isinstance(reply, Plan | Cleaned) and not shape.fields else ()
    return [warning for warning in reply.warnings if warning not in said]


def _within(text: str, max_tokens: int | None) -> str:
    data = text.encode(errors="replace")
    if max_tokens is None or len(data) <= max_tokens * BYTES_PER_TOKEN:
        return text
    whole_lines = data[: max_tokens * BYTES_PER_TOKEN - len(CUT_NOTE)].rpartition(b"\n")
    return (whole_lines[0] + whole_lines[1]).decode() + CUT_NOTE


def _view(reply: Envelope, page: Page, shape: Shape) -> str:
    match reply:
        case Plan():
            return plan_text(reply, page)
        case Running():
            return running_text(reply, page, verbose=shape.verbose)
        case Pressure():
            return pressure_text(reply, page, verbose=shape.verbose)
        case Why():
            return explanation.why_text(reply, page)
        case Explanation():
            return blocks(*(explanation.candidate_text(each, page) for each in reply.candidates))
        case Applied():
            return _applied(reply, page)
        case Verified():
            rows = [verified_row(outcome) for outcome in reply.action_outcomes]
            return blocks(page.table(OUTCOME_COLUMNS, rows), page.line(prose.verified_sentence(reply.action_outcomes)))
        case IntrospectReply():
            return diagnosis.introspection_text(reply, page)
        case InvestigateReply():
            return diagnosis.findings_text(reply.findings, page)
        case SnapshotReply():
            summary = prose.prose_summary(reply)
            return blocks(page.paragraph(summary.executive), page.line(summary.actions))
        case Diff():
            return _diff(reply, page)
        case Sessions():
            return _sessions(reply, page)
        case Kept():
            return _kept(reply, page)
        case SetupReply():
            return setup_text(reply, page)
        case Capabilities():
            return _capabilities(reply, page)
        case BundleReply():
            return _bundle(reply, page)
        case Event():
            return "- " * page.is_markdown + page.line("  ".join((reply.generated_at, *event_texts(reply))))
    return _document_text(to_document(reply, Shape()), page)


def _applied(applied: Applied, page: Page) -> str:
    verified = {each.target: each for each in applied.action_outcomes} if isinstance(applied, Cleaned) else {}
    would, rows = {each.target for each in applied.actions}, []
    for result in applied.results:
        status = status_of(result, verified.get(result.target))
        rows.append(status_row(result, status._replace(word="would act") if result.target in would else status))
    sentence = prose.applied_sentence(applied)
    if isinstance(applied, Cleaned) and verified:
        sentence += f" {prose.verified_sentence(applied.action_outcomes)}"
    return blocks(page.table(OUTCOME_COLUMNS, rows), page.paragraph(sentence))


def _diff(diff: Diff, page: Page) -> str:
    lists = {"New": diff.new, "Changed": diff.changed, "Resolved": diff.resolved, "Persisting": diff.persisting}
    tables = (blocks(page.heading(name), candidates_table(some, page)) for name, some in lists.items() if some)
    changes = (f"PID {each.target.pid}: {each.field} was {each.before}, is {each.after}" for each in diff.changes)
    return blocks(*tables, page.bullets(changes), page.line(prose.diff_sentence(diff)))


def _sessions(reply: Sessions, page: Page) -> str:
    counts = [Column(title, is_numeric=True, drop_order=1) for title in ("FOUND", "DONE", "LEFT")]
    rows = [
        (
            each.session_id,
            Status(each.state, SESSION_KINDS.get(each.state, "neutral")),
            "-" if each.candidates_found is None else str(each.candidates_found),
            str(each.successful),
            str(len(each.remaining)),
            "",
        )
        for each in reply.sessions
    ]
    columns = [Column("SESSION"), Column("STATE"), *counts, Column("")]
    asked = [each for each in reply.sessions if each.resumable or each == reply.session]
    left = (
        f"Still to do: {step.action} {step.target.cmd_short} (PID {step.target.pid})"
        for session in asked
        for step in session.remaining
    )
    steps = [(each.next_command, each.state) for each in asked if each.next_command]
    return blocks(
        page.table(columns, rows) or "No sessions.",
        page.bullets(left),
        page.next_steps(steps),
        "" if reply.pruned is None else f"Deleted {count_of(reply.pruned, 'expired session')}.",
    )


def _kept(kept: Kept, page: Page) -> str:
    lines = [f"Keeping {pin.cmd_short} (PID {pin.pid}). To unpin it: pt keep --remove {pin.pid}" for pin in kept.added]
    lines += [f"No longer keeping {pin.cmd_short} (PID {pin.pid})." for pin in kept.removed]
    if lines:
        return "\n".join(map(page.line, lines))
    if not kept.pins:
        return "Nothing is pinned. Pin a family with: pt keep PID"
    return page.table((PID, Column("WHAT")), [(str(pin.pid), pin.cmd_short) for pin in kept.pins])


def _capabilities(reply: Capabilities, page: Page) -> str:
    title = f"pt {reply.version}, Python {reply.python}, kernel {reply.kernel}, uid {reply.uid}"
    columns = (Column("STATUS"), Column("CHECK"), Column("DETAIL"))
    rows = [(Status(each.status, CAPABILITY_KINDS[each.status]), each.name, each.detail) for each in reply.capabilities]
    remedies = [f"{each.name}: {each.remedy}" for each in reply.capabilities if each.remedy]
    return blocks(
        page.paragraph(title), page.table(columns, rows), f"Remedies:\n{page.bullets(remedies)}" * bool(remedies)
    )


def _bundle(reply: BundleReply, page: Page) -> str:
    summary = reply.summary
    held = {"processes": summary.processes, "candidates": summary.candidates, "results": summary.results}
    counts = (f"{name}: {count}" for name, count in {**held, "events": summary.events}.items() if count is not None)
    facts = [
        ("Session", f"{reply.session_id}, on {reply.recorded_on}"),
        ("Contains", ", ".join(counts)),
        ("Verified", summary.overall_status),
        ("Checksums", f"correct for {', '.join(file.name for file in reply.files)}"),
        ("SHA-256", reply.sha256),
    ]
    title = f"{'Wrote ' * (reply.command == 'export')}{reply.path} ({count_of(reply.size_bytes, 'byte')})"
    return blocks(page.line(title), page.facts(facts), page.paragraph(prose.privacy_sentence(reply)))


def _document_text(document: Document, page: Page) -> str:
    """For `--fields`, and replies with no view of their own: a table of each list of rows, else a list of values."""
    lists = {name: [dict(_leaves(row)) for row in document[name]] for name in row_lists(document)}
    if not lists:
        body = {name: value for name, value in document.items() if name not in (*ENVELOPE_FIELDS, "fields")}
        return page.facts(_leaves(body))
    parts = []
    for name, rows in lists.items():
        if titles := list(dict.fromkeys(path for row in rows for path in row)):
            columns = [
                Column(title, widest=page.width, narrowest=max(len(title), 10), label=f"{title}: ") for title in titles
            ]
            parts += [page.heading(name)] if len(lists) > 1 else []
            parts += [page.table(columns, [[row.get(title, "") for title in titles] for row in rows])]
    return blocks(*parts) or "No rows."


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{path}.{name}" if path else name)
    elif isinstance(value, list | tuple):
        yield path, ", ".join(" ".join(text for _, text in _leaves(item)) for item in value) or "-"
    else:
        yield path, "?" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
