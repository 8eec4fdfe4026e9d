"""Works out what setting up or undoing does to one agent's files, and then does it."""

import codecs
import hashlib
import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from process_triage.model.errors import bad_argument
from process_triage.model.setup import SetupAction, SetupStep
from process_triage.store import receipts, user_files
from process_triage.store.documents import Unusable
from process_triage.store.receipts import Receipt, Receipts, Spacing
from process_triage.store.user_files import Rewrite
from process_triage.workflow.setup.entries import Entry, Unit

LONGEST_SPACING = 200  # more would be a copy of the user's settings


class Edit(Struct, frozen=True):
    steps: tuple[SetupStep, ...]
    rewrites: tuple[Rewrite, ...]
    receipts: dict[str, Receipt | None]  # None drops one
    paths: tuple[str, ...]
    undoes: bool


class _Outcome(NamedTuple):
    action: SetupAction
    text: str
    receipt: Receipt | None
    shown: Any = ""
    note: str = ""


def work_out(entries: Sequence[Entry], pt: str, known: Receipts, *, undo: bool) -> Edit:
    """Reads the files and writes nothing. Raises if any one of them cannot be changed."""
    before = {entry.path: user_files.read(entry.path) for entry in entries}
    after, steps, new_receipts = dict(before), [], {}
    for entry in reversed(entries) if undo else entries:
        key, data = f"{entry.what} in {entry.path}", after[entry.path]
        try:
            text = _decode(data)
            full_text, receipt = text if text.strip() else entry.blank, known.entries.get(key)
            done = _undo(entry, full_text, receipt) if undo else _set_up(entry, full_text, text, receipt, pt)
        except Unusable as reason:
            raise bad_argument(f"Cannot use {entry.path}: {reason}.", "Mend it, and run this again.") from None
        if done.text != full_text:
            is_spent = done.action == "remove" and _is_spent(entry, done.text, known)
            after[entry.path] = None if is_spent else _encode(done.text, data or b"")
        shown = done.shown if isinstance(done.shown, str) else json.dumps(done.shown, ensure_ascii=False)
        steps.append(SetupStep(entry.what, entry.path, done.action, shown, done.note))
        new_receipts[key] = done.receipt
    rewrites = tuple(Rewrite(path, before[path], after[path]) for path in before if after[path] != before[path])
    for rewrite in rewrites:
        user_files.require_writable(rewrite.path)
    return Edit(tuple(steps), rewrites, new_receipts, tuple(before), undo)


def carry_out(edit: Edit, receipts_path: str) -> None:
    """The receipts change together with the files."""
    stored, known = user_files.read(receipts_path), receipts.load(receipts_path)
    known.entries = {key: receipt for key, receipt in (known.entries | edit.receipts).items() if receipt}
    new_files = [rewrite.path for rewrite in edit.rewrites if rewrite.before is None]
    known.made.update(new_files, *map(user_files.missing_folders, (*new_files, receipts_path)))
    if edit.undoes:
        known.made.difference_update(edit.paths)
    kept = receipts.encode(known)
    user_files.rewrite_all([*edit.rewrites, *[Rewrite(receipts_path, stored, kept)] * (kept != stored)])
    if edit.undoes:
        user_files.remove_if_empty(known.made)


def _set_up(entry: Entry, text: str, original: str, receipt: Receipt | None, pt: str) -> _Outcome:
    found = entry.read(text)
    if found is None:
        added, depth = entry.write(text, entry.wanted), entry.depth_reached(text)
        spacing = _spacing(entry.remove(added, depth), original)
        return _Outcome("add", added, Receipt(entry.wanted, depth, spacing), entry.wanted)
    if receipt and _is_as_written(entry, found, receipt):
        wanted = entry.succeeding(found)
        if found == wanted:
            return _Outcome("current", text, receipt)
        return _Outcome("update", entry.write(text, wanted), replace(receipt, written=wanted), wanted)
    if found == entry.wanted:
        return _Outcome("current", text, receipt)
    old_pt = entry.pt_in(found)
    if (
        old_pt
        and os.path.isabs(old_pt)
        and not os.path.exists(old_pt)
        and (mended := entry.with_pt(found, pt)) != found
    ):
        note = "It is your own, so only the path of pt changes: the old one no longer exists."
        return _Outcome("update", entry.write(text, mended), receipt or Receipt(None, former_pt=old_pt), pt, note)
    return _Outcome("keep", text, receipt, entry.wanted, "It is your own, so it stays. pt would have written:")


def _undo(entry: Entry, text: str, receipt: Receipt | None) -> _Outcome:
    found = entry.read(text)
    if found is None:
        return _Outcome("absent", text, None)
    if receipt and receipt.former_pt and entry.pt_in(found):
        restored = entry.write(text, entry.with_pt(found, receipt.former_pt))
        return _Outcome("update", restored, None, note="It is your own, and gets its former path of pt back.")
    if receipt and _is_as_written(entry, found, receipt):
        return _Outcome("remove", _respaced(entry.remove(text, receipt.kept_depth), receipt.spacing), None)
    if found == entry.wanted:  # as when the file came from another machine, without the receipts
        return _Outcome("remove", entry.remove(text, 0), None)
    return _Outcome("keep", text, receipt, note="You wrote or changed it, so it stays. Remove it by hand.")


def _is_as_written(entry: Entry, found: Any, receipt: Receipt) -> bool:
    """Apart from the path of pt."""
    if receipt.written is None:
        return False
    pt = entry.pt_in(found)
    return bool(found == (entry.with_pt(receipt.written, pt) if pt and os.path.isabs(pt) else receipt.written))


def _is_spent(entry: Entry, text: str, known: Receipts) -> bool:
    """Whether the file holds nothing, and was not the user's before. systemd takes an empty unit for a masked one."""
    is_blank = "".join(text.split()) in ("", "".join(entry.blank.split()))
    return is_blank and (isinstance(entry, Unit) or (entry.path in known.made and not os.path.islink(entry.path)))


def _checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _shared_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - these are texts, not paths


def _spacing(undone: str, original: str) -> Spacing | None:
    if undone == original:
        return None
    start = _shared_length(undone, original)
    tail = _shared_length(undone[start:][::-1], original[start:][::-1])
    lost = original[start : len(original) - tail]
    return Spacing(_checksum(undone), start, len(undone) - tail, lost) if len(lost) <= LONGEST_SPACING else None


def _respaced(text: str, spacing: Spacing | None) -> str:
    if spacing and spacing.checksum == _checksum(text):
        return text[: spacing.start] + spacing.original + text[spacing.end :]
    return text


def _has_crlf(data: bytes) -> bool:
    return data.count(b"\n") == data.count(b"\r\n") > 0


def _decode(data: bytes | None) -> str:
    try:
        text = (data or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Unusable("it is not UTF-8 text") from None
    return text.replace("\r\n", "\n") if _has_crlf(data or b"") else text


def _encode(text: str, like: bytes) -> bytes:
    text = text.replace("\n", "\r\n") if _has_crlf(like) else text
    return text.encode("utf-8-sig" if like.startswith(codecs.BOM_UTF8) else "utf-8")
