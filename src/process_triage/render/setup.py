"""What `pt setup` would do, or did."""

from process_triage.model.setup import CHANGES, SetupAction, SetupReply, SetupStep, SetupTarget
from process_triage.render.page import Page, blocks

TITLES = {"claude": "Claude Code", "codex": "Codex", "gemini": "Gemini CLI", "opencode": "opencode", "timer": "Timer"}
WORDS: dict[SetupAction, str] = {
    "add": "add the {what} to {path}",
    "update": "update the {what} in {path}",
    "remove": "remove the {what} from {path}",
    "run": "run {text}",
    "current": "the {what} is set up in {path}",
    "keep": "keep the {what} in {path}",
    "absent": "no {what} in {path}",
}


def setup_text(reply: SetupReply, page: Page) -> str:
    return blocks(changes_text(reply, page), outcome_text(reply, page))


def changes_text(reply: SetupReply, page: Page) -> str:
    return blocks(*(_target_text(target, reply, page) for target in reply.targets))


def outcome_text(reply: SetupReply, page: Page) -> str:
    """The last lines, which also follow a person's answer."""
    if reply.pending:
        command = " ".join(
            ("pt setup", *reply.pending, *["--undo"] * reply.undo, *["--allow-apply"] * reply.allow_apply)
        )
        return page.line(f"Nothing was changed. To go ahead: {command}")
    changed = [target.name for target in reply.targets if target.state == "changed"]
    failed = [target.name for target in reply.targets if target.error]
    sentences = [f"{'Undone' if reply.undo else 'Set up'}: {', '.join(changed)}."] if changed else []
    sentences += [f"Failed: {', '.join(failed)}."] if failed else []
    if set(changed) - {"timer"}:
        sentences.append("An agent that is running sees this at its next start.")
    return page.paragraph(" ".join(sentences) or "Nothing to change.")


def _target_text(target: SetupTarget, reply: SetupReply, page: Page) -> str:
    missing = " (no systemd or launchd)" if target.name == "timer" else " (not found on this machine)"
    lines = [page.heading(TITLES[target.name] + missing * (not target.found and not reply.undo))]
    for step in target.steps:
        lines += _step_lines(step, target, page)
    trouble = [f"{target.error.message} {target.error.recovery_action}"] if target.error else []
    lines += [page.line(f"  {note}") for note in (*target.notes, *trouble)]  # unwrapped: each may hold a command
    return ("\n\n" if page.is_markdown else "\n").join(lines)


def _step_lines(step: SetupStep, target: SetupTarget, page: Page) -> list[str]:
    path = step.path or ""
    if page.home and path.startswith(f"{page.home}/"):
        path = f"~{path.removeprefix(page.home)}"
    lead = {"pending": "would ", "changed": "done: ", "failed": "tried to "}.get(target.state, "")
    sentence = lead * (step.action in CHANGES) + WORDS[step.action].format(what=step.what, path=path, text=step.text)
    lines = [page.line(f"  {sentence}"), *([page.paragraph(step.note, first="    ")] if step.note else [])]
    if step.text and step.action != "run":
        lines += [page.line(f"    {line}".rstrip(), "cyan") for line in step.text.rstrip("\n").split("\n")]
    return lines
