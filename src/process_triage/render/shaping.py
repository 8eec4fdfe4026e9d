"""A reply as JSON, under the output flags."""

import re
from typing import Any

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import asdict, replace

from process_triage.model.candidate import Candidate
from process_triage.model.replies import Envelope

Document = dict[str, Any]

BYTES_PER_TOKEN = 4
STAMP_FIELDS = ("schema_version", "command", "session_id", "generated_at", "host_id")
ENVELOPE_FIELDS = (*STAMP_FIELDS, "warnings", "error")
VERBOSE_FIELDS = ("members", "ancestor_names")
# The lists that `--fields`, `--max-tokens` and `jsonl` treat as rows, best first within each.
ROW_FIELDS = (
    *("candidates", "results", "action_outcomes", "findings", "sessions", "pins", "capabilities", "files", "hosts"),
    *("new", "changed", "resolved", "persisting"),
)


class Shape(Struct, frozen=True):
    verbose: bool = False
    galaxy_brain: bool = False
    include_prose: bool = False
    fields: tuple[str, ...] = ()
    max_tokens: int | None = None
    estimate_tokens: bool = False
    as_lines: bool = False


def render_json(reply: Envelope, shape: Shape) -> bytes:
    """The bytes to print, with their last newline. They are ASCII, so no locale or terminal can misread them."""
    document = _shallow_document(reply, shape)
    if shape.fields or shape.max_tokens or shape.as_lines:
        document = to_document(reply, shape)
    data = _encode(document, shape)
    if shape.estimate_tokens:
        envelope = {name: document[name] for name in ENVELOPE_FIELDS if name in document}
        return _encode(envelope | {"estimated_tokens": -(-len(data) // BYTES_PER_TOKEN)}, shape)
    return data


def to_document(reply: Envelope, shape: Shape) -> Document:
    """The reply as plain dicts and lists, as `render_json` would print it."""
    document: Document = _plain(msgspec.to_builtins(_shallow_document(reply, shape), str_keys=True))
    if shape.fields:
        from process_triage.render.fields import check_fields, keep_fields

        document = keep_fields(document, check_fields(type(reply), shape.fields))
    if (max_tokens := shape.max_tokens) is not None:
        from process_triage.render.trimming import trim

        document = trim(document, lambda cut: len(_encode(cut, shape)) <= max_tokens * BYTES_PER_TOKEN)
    return document


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(inner) for name, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, tuple | list) else value


def _shallow_document(reply: Envelope, shape: Shape) -> Document:
    asked_for = {path.partition(".")[0].lower() for path in shape.fields}
    hidden = (*(() if shape.verbose else VERBOSE_FIELDS), *(() if shape.galaxy_brain else ("derivation",)))
    document = asdict(_without(reply, {name: UNSET for name in hidden if name not in asked_for}))
    if reply.error is None:
        del document["error"]
    if shape.include_prose:
        from process_triage.render.prose import prose_summary

        document["prose_summary"] = prose_summary(reply)
    return {name: value for name, value in document.items() if value is not UNSET}


def _without(value: Any, unset: dict[str, Any]) -> Any:
    """The value with those fields of each candidate unset. Only what leads to a candidate is copied."""
    if isinstance(value, Candidate):
        return replace(value, **unset)
    if isinstance(value, tuple | list) and value and isinstance(value[0], Struct):
        first = _without(value[0], unset)
        if first is value[0] and getattr(first, "__struct_fields__", ())[:1] == ("target",):
            return value  # actions and results: long, and never holding a candidate
        return [_without(item, unset) for item in value]
    if isinstance(value, Struct):
        changed = {name: new for name, old in asdict(value).items() if (new := _without(old, unset)) is not old}
        return replace(value, **changed) if changed else value
    return value


def _encode(document: Document, shape: Shape) -> bytes:
    if shape.as_lines:
        return b"".join(_ascii_json(line) + b"\n" for line in _lines(document))
    data = _ascii_json(document)
    return (msgspec.json.format(data) if shape.verbose else data) + b"\n"


def _lines(document: Document) -> list[Document]:
    """The reply without its rows, then each row under the envelope, with `row_of` naming its list."""
    lists = [name for name in ROW_FIELDS if isinstance(document.get(name), list)]
    stamp = {name: document[name] for name in STAMP_FIELDS}
    head = {name: value for name, value in document.items() if name not in lists}
    head |= {"row_counts": {name: len(document[name]) for name in lists}} if lists else {}
    return [head, *({**stamp, "row_of": name, **row} for name in lists for row in document[name])]


def _ascii_json(value: Any) -> bytes:
    try:
        data = msgspec.json.encode(value)
    except UnicodeEncodeError:  # a file name that is not UTF-8
        import json

        return json.dumps(msgspec.to_builtins(value), separators=(",", ":")).encode()
    if data.isascii() and b"\x7f" not in data:
        return data
    return re.sub(r"[^\x00-\x7e]", _escape, data.decode()).encode()


def _escape(match: re.Match[str]) -> str:
    return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
