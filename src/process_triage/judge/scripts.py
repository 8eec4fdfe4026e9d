"""Reads the text that a shell was given with -c. Whatever it cannot follow counts as more work to come."""

import re
import shlex
from collections.abc import Callable, Iterable
from functools import lru_cache

from msgspec import Struct

from process_triage.model.settings import Launcher

TOKEN = re.compile(
    r"""(?P<redirect>\d*(?:&>>?|>[>|&]?|<&?))|(?P<operator>&&|\|\||\|&|[;&|()\n])"""
    r"""|(?P<comment>#[^\n]*)|(?P<word>(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s;&|()<>'"\\])+)|(?P<stray>\S)""",
    re.DOTALL,
)
HIDES_MORE_WORK = frozenset(("trap", "eval", "function", "case", "coproc"))
STARTS_A_BLOCK = frozenset(("while", "until", "for", "select", "if"))
ENDLESS_LOOPS = (("while", "true"), ("while", ":"))
LEAVES_A_LOOP = frozenset(("break", "exit", "return", *HIDES_MORE_WORK))
PLAIN_COMMANDS = frozenset(
    ("cd", "echo", "printf", "export", "set", "touch", "mkdir", "true", ":", "}", "wait", "exit")
)
PREFIXES = frozenset(("{", "!", "exec", "command", "env", "nohup", "setsid", "nice"))
PIPES = ("|", "|&")


class Step(Struct, frozen=True):
    words: tuple[str, ...]  # without redirections, variable settings and prefixes such as `exec`
    then: str  # the operator that follows it; empty at the end
    writes_a_file: bool


UNREADABLE = Step(("eval",), "", writes_a_file=True)  # it may do anything


def unwrapped(text: str, launchers: Iterable[Launcher]) -> str | None:
    """The command inside the lines that a coding agent wraps around it."""
    for launcher in launchers:
        if launcher.command_pattern and (match := re.search(launcher.command_pattern, text, re.DOTALL)):
            command = (match[1] or "").strip()
            is_one_word = (word := TOKEN.fullmatch(command)) is not None and word["word"]
            return shlex.split(command)[0] if is_one_word else command
    return None


@lru_cache(256)
def steps_of(text: str) -> tuple[Step, ...]:
    steps: list[Step] = []
    words: list[str] = []
    redirect, writes_a_file = "", False
    for token in TOKEN.finditer(text.strip()):
        if token["stray"]:
            return (*steps, UNREADABLE)
        if token["comment"]:
            continue
        if token["redirect"]:
            redirect = token[0]
        elif token["operator"]:
            steps.append(Step(tuple(words), token[0], writes_a_file))
            words, writes_a_file = [], False
        elif redirect:
            writes_a_file |= ">" in redirect and not redirect.endswith("&") and not token[0].startswith("/dev/")
            redirect = ""
        elif words or not (token[0] in PREFIXES or re.match(r"\w+=", token[0])):
            words.append("".join(shlex.split(token[0])))
    return (*steps, Step(tuple(words), "", writes_a_file))


def only_talks_to_itself(text: str) -> bool:
    """What its commands write may all go through its own pipes, or nowhere."""
    steps = steps_of(text)
    has_plumbing = any(step.then in PIPES for step in steps) or any(mark in text for mark in ("$(", "`", "/dev/null"))
    return has_plumbing and not any(step.writes_a_file or "tee" in step.words for step in steps)


def other_commands(text: str) -> set[str]:
    """Its commands, without those that cannot be a script or a function."""
    return {step.words[0] for step in steps_of(text) if step.words} - PLAIN_COMMANDS


def loops_without_end(text: str) -> bool:
    """Its loops test nothing, so only a signal can end them."""
    steps = steps_of(text)
    conditions = [step.words for step in steps if STARTS_A_BLOCK.intersection(step.words[:2])]
    may_leave = any(step.then in ("&&", "||") or LEAVES_A_LOOP.intersection(step.words) for step in steps)
    return bool(conditions) and all(words in ENDLESS_LOOPS for words in conditions) and not may_leave


def ends_with(text: str, names_it: Callable[[str], bool], arguments: Iterable[str], *, in_background: bool) -> bool:
    """Whether nothing is left to run after a command, wherever the text starts it.

    `in_background` asks this of the copy of the shell that runs one `a && b &`.
    """
    steps, given = steps_of(text), set(arguments)
    commands = {step.words[0] for step in steps if step.words}
    # With a variable for an argument, the same command in a sourced file would pass for this one.
    is_ambiguous = "$" in text and bool(commands & {".", "source"})
    if is_ambiguous or commands & HIDES_MORE_WORK or any(mark in text for mark in ("<<", "`", "$(")):
        return False
    named = [index for index, step in enumerate(steps) if step.words and names_it(step.words[0])]
    exact = [index for index in named if given.issuperset(_plain_arguments(steps[index]))]
    return bool(exact) and all(_is_last(steps, index, in_background) for index in exact)


def _plain_arguments(step: Step) -> list[str]:
    return [word for word in step.words[1:] if not word.startswith("-") and not set(word) & set("$*?~`")]


def _is_last(steps: tuple[Step, ...], index: int, in_background: bool) -> bool:
    for step in steps[:index]:
        defines_a_function = step.then == "(" and bool(step.words)
        if defines_a_function or (step.words and step.words[0] in STARTS_A_BLOCK):
            return False
    while steps[index].then in PIPES:
        index += 1
    # An & inside brackets does not end the copy of the shell that runs them.
    closings = (place for place, step in enumerate(steps) if step.then == ")" or step.words[:1] == ("}",))
    last_closing = max(closings, default=0)
    for place in range(index, len(steps) - 1):
        following = steps[place + 1]
        if in_background and steps[place].then == "&" and place >= last_closing:
            return True
        if following.words[:1] not in ((), ("}",), ("wait",), ("exit",)) or following.writes_a_file:
            return False
    return not in_background
