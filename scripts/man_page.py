"""pt(1): the manual as roff."""

import re

from process_triage.model.errors import ExitCode
from process_triage.model.version import VERSION
from scripts import manual

COMMON = """Every command takes the COMMON FLAGS and the FLAGS FOR PROGRAMS, before or after its name.
The program is also installed as `process-triage`."""
EXITS = """These are the codes of `pt agent`, where 0, 1 and 2 are all successes. Commands for people exit 0 on success.
`pt run` and `pt check` have their own codes, given above."""
EXIT_MEANINGS = {
    ExitCode.OK_CLEAN: "Success; for `plan` and `apply`, nothing to do.",
    ExitCode.OK_CANDIDATES: "The plan has a kill or a review, or a dry run would act.",
    ExitCode.OK_APPLIED: "Acted, and nothing failed or was refused.",
    ExitCode.ERR_PARTIAL: "An action failed, or did not have its effect.",
    ExitCode.ERR_BLOCKED: "A safety check refused an action.",
    ExitCode.ERR_GOAL_UNREACHABLE: "The safe kills do not reach `--goal`.",
    ExitCode.ERR_INTERRUPTED: "Interrupted. `pt agent apply --session SESSION --resume` finishes the run.",
    ExitCode.ERR_ARGS: "Bad arguments or config, or `--yes` is missing.",
    ExitCode.ERR_CAPABILITY: "This system or installation lacks something that the command needs.",
    ExitCode.ERR_PERMISSION: "Every action failed for lack of permission.",
    ExitCode.ERR_VERSION: "A newer pt wrote the stored data.",
    ExitCode.ERR_LOCK: "Another `apply` is running.",
    ExitCode.ERR_SESSION: "The session is unknown or has expired.",
    ExitCode.ERR_INTERNAL: "A bug in pt.",
    ExitCode.ERR_IO: "A file could not be read or written.",
    ExitCode.ERR_TIMEOUT: "`--timeout` passed.",
}
VARIABLES = {
    "PT_CONFIG": "The config file to read instead of your default one.",
    "PT_DATA_DIR": "The state folder.",
    "PT_DEBUG": "If 1, log why each rule and safety check fired, and the traceback of a crash.",
    "PT_EXIT_ZERO": "If 1, the same as `--exit-zero`.",
    "PT_HOST": "If `portable`, examine processes on Linux in the way that pt does on macOS.",
}
FILES = {
    "/etc/process_triage/config.toml": "The config of all users. pt needs none.",
    "~/.config/process_triage/config.toml": "Your own config, read after that. `XDG_CONFIG_HOME` moves it.",
    "~/.local/share/process_triage/": "The state folder: sessions, pins and the risk budget. `XDG_DATA_HOME` moves it.",
}
# Some formatters would print typographic look-alikes, which a shell does not take when they are pasted.
ESCAPES = str.maketrans({"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"})


def man_page(release_date):
    top, *commands = manual.entries()
    summary, *description = top.paragraphs
    lines = [
        r'.\" Generated from the command tree by "make generated".',
        f'.TH PT 1 {release_date} "pt {VERSION}" "User Commands"',
        ".nh",  # a flag must not be hyphenated
        ".ad l",
        ".SH NAME",
        rf"pt \- {_prose(summary[0].lower() + summary[1:].removesuffix('.'))}",
        ".SH SYNOPSIS",
        _usage(top),
        ".SH DESCRIPTION",
        *_paragraphs([*description, COMMON, manual.UNITS]),
        *_flags_and_examples(top),
        ".SH COMMANDS",
    ]
    for entry in commands:
        lines += [f'.SS "{entry.path}"', *_describe(entry)]
    for title, flags in manual.shared_flags().items():
        lines += [f'.SH "{title.upper()}"', *_definitions(flags)]
    exits = ((str(code.value), EXIT_MEANINGS[code]) for code in ExitCode)
    lines += ['.SH "EXIT STATUS"', _prose(EXITS), *_definitions(exits)]
    lines += [".SH ENVIRONMENT", *_definitions(VARIABLES.items())]
    lines += [".SH FILES", *_definitions(FILES.items())]
    lines += ['.SH "SEE ALSO"', ".BR kill (1),", ".BR ps (1),", "and the guides under docs/ in the source."]
    return "\n".join(lines) + "\n"


def _describe(entry):
    if entry.same_as:
        return [_prose(f"Takes the same flags as `{entry.same_as}`.")]
    return [_usage(entry), ".PP", *_paragraphs(entry.paragraphs), *_flags_and_examples(entry)]


def _usage(entry):
    return rf"\fB{entry.path}\fR {_literal(entry.arguments)}"


def _flags_and_examples(entry):
    yield from _definitions(entry.own_flags)
    if entry.shared_titles:
        yield from (".PP", f"Takes the {' and the '.join(map(str.upper, entry.shared_titles))}.")
    yield from (".PP", "Examples:", ".RS 2", ".nf", *map(_literal, entry.examples), ".fi", ".RE")


def _definitions(pairs):
    for term, meaning in pairs:
        yield from (".TP", rf"\fB{_literal(term)}\fR", _prose(meaning))


def _paragraphs(texts):
    return "\n.PP\n".join(map(_prose, texts)).splitlines()


def _prose(text):
    """One line, with `code` in bold."""
    return re.sub(r"\\\(ga(.+?)\\\(ga", r"\\fB\1\\fR", _literal(" ".join(text.split())))


def _literal(text):
    escaped = text.translate(ESCAPES)
    return rf"\&{escaped}" if escaped.startswith(".") else escaped  # else it would be a request
