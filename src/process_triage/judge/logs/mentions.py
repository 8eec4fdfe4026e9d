"""Finds the paths that arguments, a shell's loop or supervisord's configuration give for a log."""

import configparser
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from process_triage.judge.scripts import TOKEN

_LOG_FLAG = re.compile(r"(?i)--?(?:[\w.-]*[_.-]|D)?log(?:ging)?(?:[_.-]?(?:file|path|to|output))?(?:[_.-]?name)?")
_VARIABLE = re.compile(r"\$(?:(\w++)|\{(\w++)\})")
_EXPANSION = re.compile(r"%\((\w++)\)(\d*+[sd])")
_LOOPS = frozenset(("while", "until", "for", "select"))
_KEYWORDS = _LOOPS | {"do", "then", "else", "{", "!"}
SUPERVISORD_CONFIGS = (
    "supervisord.conf",
    "etc/supervisord.conf",
    "/etc/supervisord.conf",
    "/etc/supervisor/supervisord.conf",
)


class Mention(NamedTuple):
    path: str
    is_for_messages: bool  # so any text in it is a log, whatever its name


def in_arguments(argv: Sequence[str]) -> list[Mention]:
    """The values of flags such as --logfile. A title is one string with spaces."""
    words = argv[0].split() if len(argv) == 1 else argv
    pairs = [*pairwise(words), *(word.split("=", 1) for word in words if "=" in word)]
    return [Mention(path, is_for_messages=True) for flag, path in pairs if len(flag) < 60 and _LOG_FLAG.fullmatch(flag)]


def in_loops(script: str) -> list[Mention]:
    """Where the commands inside a shell's loops send their output."""
    found: list[Mention] = []
    variables: dict[str, str] = {}
    depth = 0
    for words, redirects in _commands(script):
        for name, _, value in (word.partition("=") for word in words if re.match(r"\w+=", word)):
            variables[name] = _literal(value, variables) or "$"
        keywords = takewhile(_KEYWORDS.__contains__, words)  # a loop's condition is run again too
        depth += sum(word in _LOOPS for word in keywords) - (words[:1] == ["done"])
        if depth > 0:
            takes_errors = any(operator.startswith(("2>", "&>")) for operator, _ in redirects)
            targets = [target for operator, target in redirects if ">" in operator and not operator.endswith("&")]
            targets += [word for word in words[1:] if words[0] == "tee" and not word.startswith("-")]
            paths = filter(None, (_literal(target, variables) for target in targets))
            found += [Mention(path, takes_errors) for path in paths if not path.startswith("/dev/")]
    return found


def _commands(script: str) -> Iterator[tuple[list[str], list[tuple[str, str]]]]:
    words: list[str] = []
    redirects: list[tuple[str, str]] = []
    operator = ""
    for token in TOKEN.finditer(script.replace("\\\n", " ") + "\n"):
        if token["redirect"]:
            operator = token[0]
        elif token["operator"]:
            yield words, redirects
            words, redirects, operator = [], [], ""
        elif token["word"] and operator:
            redirects.append((operator, token[0]))
            operator = ""
        elif token["word"]:
            words.append(token[0])


def _literal(word: str, variables: dict[str, str]) -> str | None:
    """None if only running the script could tell its value."""
    value = _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], "$"), "".join(shlex.split(word)))
    return None if len(value) > 4096 or set(value) & set("$`*?") else value


def supervisord_config(argv: Sequence[str]) -> Sequence[str]:
    """The paths that it would try, in order."""
    given = [value for flag, value in pairwise(argv) if flag == "--configuration" or re.fullmatch("-[ns]*c", flag)]
    given += [word.partition("=")[2] for word in argv if word.startswith("--configuration=")]
    return given or SUPERVISORD_CONFIGS


def parse_sections(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError):  # it trips over a continued line that follows a bad one
        return {}
    return {name: dict(parser[name]) for name in parser.sections()}


def supervised_log_glob(sections: dict[str, dict[str, str]], name: str, group: str, stream: str) -> str:
    """Matches the full path of the file where supervisord keeps one stream of one process."""
    numbered = re.fullmatch(r"(.*?)[_:-]?(\d{1,9})", name)
    programs = (name, group, numbered[1] if numbered else name)
    program = next((each for each in programs if f"program:{each}" in sections), name)
    path = sections.get(f"program:{program}", {}).get(f"{stream}_logfile", "AUTO")
    if path.upper() == "AUTO":
        return f"*/{name}-{stream}---*"
    known = {"program_name": program, "group_name": group, "process_num": int(numbered[2]) if numbered else 0}

    def expanded(found: re.Match[str]) -> str:
        value = known.get(found[1], "*")
        return str(value).zfill(int(found[2][:-1][:2] or 0)) if isinstance(value, int) else str(value)

    path = _EXPANSION.sub(expanded, path).rpartition("../")[2].removeprefix("./").removeprefix("~/")
    return path if path.startswith(("/", "*")) else f"*/{path}"
