"""docs/commands.md: the manual as Markdown."""

from scripts import manual

INTRODUCTION = """# Command reference

Generated from the command tree by `make generated`. Every command takes the [common flags](#common-flags) and the
[flags for programs](#flags-for-programs), before or after its name. `--help` shows the latter only under `pt agent`."""


def command_reference():
    blocks = [INTRODUCTION, manual.UNITS]
    for entry in manual.entries():
        blocks += [f"## {entry.path}", *_describe(entry)]
    for title, flags in manual.shared_flags().items():
        blocks += [f"## {title}", _table(flags)]
    return "\n\n".join(blocks) + "\n"


def _describe(entry):
    if entry.same_as:
        yield f"Takes the same flags as [`{entry.same_as}`]({_anchor(entry.same_as)})."
        return
    yield f"`{entry.path} {entry.arguments}`"
    yield from entry.paragraphs
    if entry.own_flags:
        yield _table(entry.own_flags)
    if entry.shared_titles:
        links = (f"[{title.lower()}]({_anchor(title)})" for title in entry.shared_titles)
        yield f"Takes the {' and the '.join(links)}."
    yield "\n".join(["```sh", *entry.examples, "```"])


def _anchor(heading):
    return "#" + heading.lower().replace(" ", "-")


def _table(flags):
    rows = ((f"`{flag}`".replace("|", "\\|"), meaning.replace("|", "\\|")) for flag, meaning in flags)
    return "\n".join(["| Flag | Meaning |", "|---|---|", *(f"| {flag} | {meaning} |" for flag, meaning in rows)])
