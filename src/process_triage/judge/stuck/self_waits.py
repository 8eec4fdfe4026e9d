"""A shell loop that waits until a search of all command lines finds nothing, and is itself what the search finds."""

import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from process_triage.judge import scripts
from process_triage.judge.programs import SHELLS
from process_triage.judge.scripts import Step
from process_triage.judge.view import View
from process_triage.model.patterns import longest_literal

LOOP_COMMANDS = frozenset(("sleep", "pgrep", "ps", "grep", "wc"))
# The part of regular expressions that a glob can say. Others are not run, since one can take for ever.
PATTERN_PART = r"\\([^\w|])|(\.\*)|(\.)|(\[[\w.-]+\])|([^\\.\[\]*+?(){}^$`])"
TESTS_OUTPUT = r"\[\[? (-n |-z )?\$\((.*)\)( -gt 0| -ge 1| -ne 0| != 0| -eq 0| ==? 0)? \]\]?"
BRANCH_WORDS = ("if", "then", "elif", "else", "fi")
TRUE_OF_NO_OUTPUT = ("-z ", " -eq 0", " = 0", " == 0")


class Search(Struct, frozen=True):
    command: str
    pattern: str
    globs: tuple[str, ...]
    ignores_case: bool

    @property
    def words(self) -> tuple[str, ...]:
        """Any command line that it finds has one of these in it, in lower case."""
        return tuple(longest_literal(glob).lower() for glob in self.globs)

    def finds(self, command_line: str) -> bool:
        fold = str.lower if self.ignores_case else str
        return any(fnmatchcase(fold(command_line), f"*{fold(glob)}*") for glob in self.globs)


def polling_shells(view: View) -> list[int]:
    """Going by the process table alone."""
    table = view.table
    shells = (pid for pid in {*view.children, *view.snapshot.cpu_used_s} if pid in table and table[pid].comm in SHELLS)
    return [pid for pid in shells if _only_polls(view, pid)]


def _only_polls(view: View, shell: int) -> bool:
    """A child bears the shell's name until it has become its command."""
    names = (view.table[child].comm for child in view.children.get(shell, ()))
    return all(name in LOOP_COMMANDS or name == view.table[shell].comm for name in names)


def search_for_itself(view: View, pid: int) -> Search | None:
    """The search of the loop that it is in, if its own command line is among the finds."""
    text = view.shell_text(pid)
    if not text or "grep" not in text or not (view.ran(pid) or pid in view.children) or not _only_polls(view, pid):
        return None
    sleeps = (child for child in view.living_children(pid) if view.table[child].comm == "sleep")
    pauses = [view.program(child).arguments for child in sleeps if view.identity(child).argv]  # unless it just ended
    for search, body in _waiting_loops(scripts.steps_of(text)):
        own_pauses = [words[1:] for words in body if words[:1] == ("sleep",)]
        is_in_it = all(pause in own_pauses or "$" in str(own_pauses) for pause in pauses)
        if is_in_it and search.finds(_command_line(view, pid)):
            return search
    return None


def futile_search(view: View, pid: int) -> Search | None:
    """The same, once what it waits for is gone: all else that it finds are such searches too."""
    search = search_for_itself(view, pid)
    if search is None or not set(search.words).issubset(view.snapshot.words_sought):
        return None
    others = view.snapshot.identities.keys() & view.table.keys() - {view.snapshot.machine.observer_pid}
    found = (line for other in others if search.finds(line := _command_line(view, other)))
    return search if all("grep" in line for line in found) else None


def why_it_cannot_end(search: Search) -> str:
    return (
        f"its loop waits until `{search.command}` finds nothing, but that finds the loop's own command line, "
        "and nothing else"
    )


def _command_line(view: View, pid: int) -> str:
    return " ".join(view.identity(pid).argv or ())


def _waiting_loops(steps: Sequence[Step]) -> Iterator[tuple[Search, list[tuple[str, ...]]]]:
    """Each loop that goes on while its search finds something and has no other way out, with its commands."""
    for start, step in enumerate(steps):
        if step.words[:1] not in (("while",), ("until",)):
            continue
        end = next((at for at in range(start, len(steps)) if steps[at].words[:1] == ("done",)), start)
        loop = [each for each in steps[start:end] if each.words]
        commands = [_without_keywords(each.words) for each in loop]
        ways_out = [at for at, words in enumerate(commands) if scripts.LEAVES_A_LOOP.intersection(words[:1])]
        if step.words in scripts.ENDLESS_LOOPS or step.words[:2] == ("while", "sleep"):
            search = _search_before(loop[: ways_out[0] + 1]) if len(ways_out) == 1 else None
        else:
            opening = next((at for at, each in enumerate(loop) if each.words[0] == "do"), 0)
            search = None if ways_out else _search_in(loop[:opening], succeeds=step.words[0] == "while")
        if search:
            yield search, commands


def _without_keywords(words: tuple[str, ...]) -> tuple[str, ...]:
    while words[:1] in (("do",), ("then",), ("else",), ("if",), ("while",), ("until",), ("!",)):
        words = words[1:]
    return words


def _search_before(steps: Sequence[Step]) -> Search | None:
    """The last step leaves the loop: after `SEARCH ||`, or in a branch of `if SEARCH`."""
    if steps[-2].then == "||":
        first = len(steps) - 2
        while first and steps[first - 1].then in scripts.PIPES:
            first -= 1
        return _search_in(steps[first:-1], succeeds=True)
    places = {word: [at for at, step in enumerate(steps) if word in step.words[:2]] for word in BRANCH_WORDS}
    if len(places["if"]) != 1 or len(places["then"]) != 1 or places["elif"] or places["fi"]:
        return None
    return _search_in(steps[places["if"][0] : places["then"][0]], succeeds=bool(places["else"]))


def _as_one_test(condition: Sequence[Step]) -> Sequence[Step]:
    """Without quotes, `[ $(a | b) ]` is read as several steps."""
    joints = [step.then for step in condition[:-1]]
    if len(joints) < 2 or (joints[0], joints[-1]) != ("(", ")") or not set(joints[1:-1]).issubset(scripts.PIPES):
        return condition
    (*before, sign), inner = condition[0].words, " | ".join(shlex.join(step.words) for step in condition[1:-1])
    return [Step((*before, f"{sign}({inner})", *condition[-1].words), "", writes_a_file=False)]


def _search_in(condition: Sequence[Step], *, succeeds: bool) -> Search | None:
    """The search, if a find is what makes the condition come out so."""
    condition = _as_one_test(condition)
    if not condition or any(step.then not in scripts.PIPES for step in condition[:-1]):
        return None
    first = _without_keywords(condition[0].words)
    is_true_on_a_find = "!" not in condition[0].words[: len(condition[0].words) - len(first)]
    pipeline = [first, *(step.words for step in condition[1:])]
    if tested := re.fullmatch(TESTS_OUTPUT, " ".join(first)):
        is_true_on_a_find ^= (tested[1] or tested[3]) in TRUE_OF_NO_OUTPUT
        pipeline = [step.words for step in scripts.steps_of(tested[2]) if step.words != ("wc", "-l")]
    match pipeline if is_true_on_a_find == succeeds else ():
        case [("pgrep", *flags, pattern)] if _are_among(flags, "falci") and "f" in "".join(flags):
            return _search(f"pgrep -f {pattern}", pattern, flags, "|")
        case [("ps", listing), ("grep", *flags, pattern)] if _are_among(flags, "qiE") and set(listing) & set("xf"):
            return _search(f"ps {listing} | grep {pattern}", pattern, flags, "|" if "E" in "".join(flags) else "\\|")
    return None


def _are_among(flags: Sequence[str], letters: str) -> bool:
    return all(flag[:1] == "-" and set(flag[1:]) <= set(letters) for flag in flags)


def _search(command: str, pattern: str, flags: Sequence[str], separator: str) -> Search | None:
    globs = []
    for choice in pattern.split(separator):
        parts = list(re.finditer(PATTERN_PART, choice))
        if not choice or "".join(part[0] for part in parts) != choice:
            return None
        globs.append("".join(map(_as_glob, parts)))
    return Search(command, pattern, tuple(globs), "i" in "".join(flags))


def _as_glob(part: re.Match[str]) -> str:
    escaped, any_text, any_character, choice, plain = part.groups()
    if escaped:
        return f"[{escaped}]" if escaped in "*?[" else escaped
    return "*" if any_text else "?" if any_character else choice or plain
