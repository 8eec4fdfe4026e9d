"""`--max-tokens`: cuts a reply until it fits, and says what was left out."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from process_triage.model.replies import ENVELOPE_FIELDS, Document

# What is dropped, least missed first. Each is dropped from the reply, and from each of its rows.
DETAIL: tuple[tuple[str, ...], ...] = (
    ("members", "ancestor_names", "derivation", "stacks", "candidate"),
    ("uncertainty", "reversibility", "selection", "recommended.actions", "blast_radius.dependent_processes"),
    ("evidence", "cmd_full", "supervisor", "stdout_tail", "stderr_tail", "introspections", "actions"),
    ("blast_radius", "posterior", "signature", "uid", "ppid", "recommendation", "action_rationale"),
)
LAST_RESORTS = (
    ("recommended.preselected_pids", "prose_summary.actions", "prose_summary.rationale"),
    ("recommended", "prose_summary", "fields", "goal", "changes", "groups"),
)
FEWEST_TAIL_LINES = 5
FAMILIES_KEPT = (40, 5, 2)  # of each group, in turn
SHORT_MESSAGE_CHARS = 60


def trim(document: Document, lists: list[str], fits: Callable[[Document], bool]) -> Document:
    """The fullest version that fits: detail goes first, then the lowest-ranked rows.

    `lists` names the document's lists of rows. The document may be changed.
    """
    if fits(document):
        return document
    cutter = _Cutter(document, lists)
    if cutter.shorten_tails() and fits(cutter.result()):
        return cutter.result()
    for most in FAMILIES_KEPT:
        if cutter.shorten_groups(most) and fits(cutter.result()):
            return cutter.result()
    for paths in DETAIL:
        cutter.drop(paths)
        if fits(cutter.result()):
            return cutter.result()
    for paths in ((), *LAST_RESORTS):
        cutter.drop(tuple(path for path in paths if path not in cutter.lists))
        for is_terse in (False, True):
            cutter.is_terse = is_terse
            too_many = bisect_left(range(cutter.row_count + 1), True, key=lambda kept: not fits(cutter.result(kept)))
            if too_many > 1 or (too_many and is_terse and (paths == LAST_RESORTS[-1] or not cutter.row_count)):
                return cutter.result(too_many - 1)
    return _bare(cutter, fits)


def _bare(cutter: "_Cutter", fits: Callable[[Document], bool]) -> Document:
    """Gives up the body, largest field first, and then most of an error's text."""
    body = [name for name in cutter.document if name not in (*ENVELOPE_FIELDS, *cutter.lists)]
    for name in (*sorted(body, key=lambda name: -len(str(cutter.document[name]))), "warnings", *cutter.lists):
        cutter.drop((name,))
        if fits(cutter.result(0)):
            return cutter.result(0)
    bare = cutter.result(0)
    if error := bare.get("error"):
        error.update(details={}, message=error["message"][:SHORT_MESSAGE_CHARS], recovery_action="See standard error.")
        if not fits(bare):  # a failure with no body needs no note that it has none
            del bare["truncated"]
    return bare


class _Cutter:
    def __init__(self, document: Document, lists: list[str]) -> None:
        self.document, self.lists = document, lists
        self.rows = [row for name in self.lists for row in document[name]]
        self.row_count = len(self.rows)
        self.omitted: dict[str, None] = {}
        self.is_terse = False

    def shorten_tails(self) -> bool:
        for holder in (self.document, *self.rows):
            for name in ("stdout_tail", "stderr_tail"):
                if len(lines := (holder.get(name) or "").splitlines()) > FEWEST_TAIL_LINES:
                    holder[name] = "\n".join(lines[-FEWEST_TAIL_LINES:])
                    self.omitted[f"{name} (its start)"] = None
        return bool(self.omitted)

    def shorten_groups(self, most: int) -> bool:
        """Of each group's families, the largest stay, and as many again that have a port or a verdict."""
        long = [row for row in self.rows if isinstance(row.get("families"), list) and len(row["families"]) > most]
        for row in long:
            notable = [each for each in row["families"][most:] if each.get("ports") or each.get("recommended_action")]
            row["families"][most:] = notable[:most]
            self.omitted["families (the smaller ones)"] = None
        return bool(long)

    def drop(self, paths: tuple[str, ...]) -> None:
        asked_for = {path.partition(".")[0] for path in self.document.get("fields", ())}
        for path in paths:
            # Rows that --fields has narrowed hold nothing but what the caller wants.
            holders = (self.document,) if asked_for else (self.document, *self.rows)
            if sum(_remove(holder, path) for holder in holders):
                self.omitted[path] = None

    def result(self, rows_kept: int | None = None) -> Document:
        room = rows_kept = self.row_count if rows_kept is None else rows_kept
        cut = dict(self.document)
        for name in self.lists:
            if name in cut:
                cut[name] = cut[name][:room]
                room -= len(cut[name])
        omitted = ["most"] if self.is_terse else list(self.omitted)
        note = {"omitted_fields": omitted, "omitted_rows": self.row_count - rows_kept, "note": self._note()}
        return cut | {"truncated": note}

    def _note(self) -> str:
        session_id, command = self.document["session_id"], self.document["command"]
        if command == "plan" and session_id:
            if self.is_terse:
                return "Get all: plan --session. apply still reaches what is omitted."
            return f"Get all: pt agent plan --session {session_id}. apply still reaches the omitted rows."
        if command in ("apply", "clean") and session_id and not self.is_terse:
            return f"Only this reply was cut: apply reached every target. Get all: pt agent tail --session {session_id}"
        return "Raise --max-tokens to get all." + " apply still reaches what is omitted." * bool(session_id)


def _remove(holder: Any, path: str) -> bool:
    name, _, rest = path.partition(".")
    if not isinstance(holder, dict) or name not in holder:
        return False
    if rest:
        return _remove(holder[name], rest)
    del holder[name]
    return True
