"""Which candidates the selection flags keep, and in what order."""

from collections.abc import Iterable, Sequence

from process_triage.model.candidate import Candidate
from process_triage.model.patterns import match_spans
from process_triage.model.runs import KEEPER_NAME
from process_triage.options import Selection

NO_FILTER = Selection(min_age_s=0)
ORDER_OF_ACTIONS = {"kill": 0, "review": 1, "spare": 2}


def rank(candidate: Candidate) -> tuple[int, float, float, int]:
    """Kills first; then the surest, and among the equally sure the largest."""
    suspicion = round(1 - candidate.posterior.useful, 2)
    size_mb = candidate.blast_radius.memory_mb or 0
    return ORDER_OF_ACTIONS[candidate.recommended_action], -suspicion, -size_mb, candidate.pid


def select(candidates: Iterable[Candidate], selection: Selection) -> list[Candidate]:
    kept = [
        candidate for candidate in candidates if is_old_enough(candidate, selection) and matches(candidate, selection)
    ]
    return kept[: selection.max_candidates]


def is_old_enough(candidate: Candidate, selection: Selection) -> bool:
    return candidate.evidence.age_minutes * 60 >= selection.min_age_s


def matches(candidate: Candidate, selection: Selection) -> bool:
    """Every filter but age and the cap."""
    idle_minutes, least_idle = candidate.evidence.idle_minutes, selection.min_idle_minutes
    if least_idle is not None and (idle_minutes is None or idle_minutes < least_idle):
        return False
    if selection.cwd is not None and not _works_under(candidate, selection.cwd):
        return False
    if selection.port is not None and selection.port not in candidate.evidence.host_ports:
        return False
    if selection.uid not in (None, candidate.uid) or selection.only not in (None, candidate.recommended_action):
        return False
    if selection.mine and not candidate.is_mine:
        return False
    if selection.started_by is not None and not was_started_by(candidate, selection.started_by):
        return False
    names = {name for member in candidate.members for name in member.names}
    return names_match(names, selection.patterns, selection.exclude_patterns, candidate.ancestor_names)


def was_started_by(candidate: Candidate, name_or_id: str) -> bool:
    launcher = candidate.started_by
    labels: tuple[str | None, ...] = (launcher.name, launcher.id) if launcher else ()
    labels += (KEEPER_NAME, candidate.run_id) if candidate.run_id else ()
    return any(label.casefold() == name_or_id.casefold() for label in labels if label)


def rows_named(candidates: Iterable[Candidate], names: Sequence[str]) -> list[Candidate]:
    """The rows that `pt kill NAME...` reaches. With no names, all that it could."""
    listed = (candidate for candidate in candidates if candidate.recommended_action != "spare")
    return [candidate for candidate in listed if not names or answers_to(candidate, names)]


def answers_to(candidate: Candidate, names: Sequence[str]) -> bool:
    """By its label in the table, or by a member's name. Never by an ancestor."""
    # An owned row is listed for what its top does. Its children may be healthy, and must not lead to it.
    is_owned = candidate.evidence.owner == "present" and not is_zombie(candidate)
    members = candidate.members[:1] if is_owned else candidate.members
    if candidate.container and candidate.container.name in names:
        return True
    return bears_name(candidate.cmd_short, {name for member in members for name in member.names}, names)


def bears_name(label: str, borne: Iterable[str], names: Sequence[str]) -> bool:
    is_label = label.casefold() in map(str.casefold, names)
    return is_label or any(_has_word(each, name) for each in borne for name in names)


def _has_word(text: str, word: str) -> bool:
    """Stricter than `--patterns`, as it picks what to end: sh is not ssh, nor vite vitest. But python is python3."""
    folded = text.casefold()
    goes_on = str.isalnum if word[-1:].isdigit() else str.isalpha
    edges = ((folded[start - 1 : start], folded[end : end + 1]) for start, end in _spans([word], text))
    return any(not before.isalnum() and not goes_on(after) for before, after in edges)


def is_zombie(candidate: Candidate) -> bool:
    return candidate.evidence.state == "Z"


def holds_roots_process(candidate: Candidate) -> bool:
    return any(member.uid == 0 for member in candidate.members)


def lies_under(path: str | None, folder: str | None) -> bool:
    """Or is that folder. False where either is unknown."""
    return bool(path and folder and f"{path}/".startswith(folder.rstrip("/") + "/"))


def _works_under(candidate: Candidate, folder: str) -> bool:
    return any(lies_under(member.cwd, folder) for member in candidate.members)


def names_match(
    names: Iterable[str], patterns: Sequence[str], exclusions: Sequence[str] = (), ancestor_names: Iterable[str] = ()
) -> bool:
    """An exclusion wins, unless it lies inside a longer inclusion's match in the same name."""
    if not patterns and not exclusions:
        return True
    is_included = not patterns or any(_spans(patterns, name) for name in ancestor_names)
    for name in names:
        included = _spans(patterns, name)
        for start, end in _spans(exclusions, name):
            if not any(low <= start and end <= high and high - low > end - start for low, high in included):
                return False
        is_included |= bool(included)
    return is_included


def _spans(patterns: Sequence[str], name: str) -> list[tuple[int, int]]:
    # A full path is matched only by a pattern with a slash, or every program in a matching folder would be.
    usable = (pattern for pattern in patterns if "/" in pattern or not name.startswith("/"))
    return [span for pattern in usable for span in match_spans(pattern, name)]
