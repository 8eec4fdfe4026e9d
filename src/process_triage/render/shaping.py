"""A reply as JSON, under the output flags: `--fields`, `--max-tokens`, `--format jsonl` and the rest."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import UNSET, Struct, inspect
from msgspec.structs import asdict, replace

from process_triage.model.candidate import Candidate
from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.replies import ENVELOPE_FIELDS, STAMP_FIELDS, Document, Envelope

FieldTree = dict[str, "FieldTree"]  # an empty branch keeps all that lies under it

BYTES_PER_TOKEN = 4
VERBOSE_FIELDS = ("members", "ancestor_names")
# The lists that `--fields`, `--max-tokens` and `jsonl` treat as rows, best first within each.
ROW_FIELDS = (
    *("candidates", "results", "action_outcomes", "findings", "sessions", "pins", "capabilities", "files", "hosts"),
    *("new", "changed", "resolved", "persisting"),
)
ROWS_IF_ALONE = ("groups", "resources")  # a fleet's plan has groups beside its rows
SINGLE_ROWS = ("candidate", "session")
ALWAYS_KEPT = (*ENVELOPE_FIELDS, "summary", "prose_summary")


class Shape(Struct, frozen=True):
    verbose: bool = False
    galaxy_brain: bool = False
    include_prose: bool = False
    fields: tuple[str, ...] = ()
    max_tokens: int | None = None
    estimate_tokens: bool = False
    as_lines: bool = False


def row_lists(fields: Collection[str]) -> list[str]:
    return [name for name in ROW_FIELDS if name in fields] or [name for name in ROWS_IF_ALONE if name in fields]


def _lists_in(document: Document) -> list[str]:
    return [name for name in row_lists(document) if isinstance(document[name], list)]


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
    document: Document = map_strings(msgspec.to_builtins(_shallow_document(reply, shape), str_keys=True))
    if shape.fields:
        document = keep_fields(document, check_fields(type(reply), shape.fields))
    if (max_tokens := shape.max_tokens) is not None:
        from process_triage.render.trimming import trim  # noqa: PLC0415 - most replies are not cut

        document = trim(
            document, _lists_in(document), lambda cut: len(_encode(cut, shape)) <= max_tokens * BYTES_PER_TOKEN
        )
    return document


def map_strings(value: Any, convert: Callable[[str], str] = str) -> Any:
    """With lists for tuples, and each string converted but the keys."""
    if isinstance(value, dict):
        return {name: map_strings(inner, convert) for name, inner in value.items()}
    if isinstance(value, tuple | list):
        return [map_strings(inner, convert) for inner in value]
    return convert(value) if isinstance(value, str) else value


def _shallow_document(reply: Envelope, shape: Shape) -> Document:
    asked_for = {path.partition(".")[0].lower() for path in shape.fields}
    hidden = (*(() if shape.verbose else VERBOSE_FIELDS), *(() if shape.galaxy_brain else ("derivation",)))
    document = asdict(_without(reply, {name: UNSET for name in hidden if name not in asked_for}))
    if reply.error is None:
        del document["error"]
    if shape.include_prose:
        from process_triage.render.prose import prose_summary  # noqa: PLC0415 - it loads the type of every reply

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
    lists = _lists_in(document)
    stamp = {name: document[name] for name in STAMP_FIELDS}
    head = {name: value for name, value in document.items() if name not in lists}
    head |= {"row_counts": {name: len(document[name]) for name in lists}} if lists else {}
    return [head, *({**stamp, "row_of": name, **row} for name in lists for row in document[name])]


def _ascii_json(value: Any) -> bytes:
    with suppress(UnicodeEncodeError):  # a file name that is not UTF-8
        data = msgspec.json.encode(value)
        if data.isascii() and b"\x7f" not in data:
            return data
    import json  # noqa: PLC0415 - slow to load, and msgspec cannot escape

    return json.dumps(msgspec.to_builtins(value, str_keys=True), separators=(",", ":")).encode()


def check_fields(reply_type: type[Envelope], paths: Iterable[str]) -> tuple[str, ...]:
    """The paths in lower case. They name fields of the reply's rows, or of the reply itself if it has no rows."""
    top = _fields_of(inspect.type_info(reply_type))
    rows = [kind for name, kind in top.items() if name in row_lists(top)]
    offered = {name: kind for row in rows for name, kind in _fields_of(row).items()} or top
    folded = tuple(dict.fromkeys(path.lower() for path in paths))
    for path in folded:
        _check_path(path, offered)
    return folded


def _check_path(path: str, offered: dict[str, inspect.Type]) -> None:
    prefix = ""
    for name in path.split("."):
        if name not in offered:
            valid = [prefix + each for each in offered] or [prefix.rstrip(".")]
            message = f"--fields: there is no field {path!r}."
            raise TriageError(ErrorCode.INVALID_ARGUMENTS, message, f"Valid: {', '.join(valid)}", valid_fields=valid)
        if isinstance(offered[name], inspect.DictType):  # its keys are data
            return
        prefix, offered = f"{prefix}{name}.", _fields_of(offered[name])


def _fields_of(kind: inspect.Type) -> dict[str, inspect.Type]:
    """Looks through lists and null."""
    if isinstance(kind, inspect.StructType):
        return {field.encode_name: field.type for field in kind.fields}
    if isinstance(kind, inspect.UnionType):
        return {name: inner for branch in kind.types for name, inner in _fields_of(branch).items()}
    return _fields_of(kind.item_type) if isinstance(kind, inspect.CollectionType) else {}


def keep_fields(document: Document, paths: tuple[str, ...]) -> Document:
    kept = _as_tree(paths)
    if lists := row_lists(document):
        cut = {
            name: _keep(value, kept) if name in (*lists, *SINGLE_ROWS) else value for name, value in document.items()
        }
    else:
        cut = {name: value for name, value in document.items() if name in ALWAYS_KEPT}
        cut = cut | _keep(document, kept) | cut
    return cut | {"fields": list(paths)}


def _as_tree(paths: tuple[str, ...]) -> FieldTree:
    tree: FieldTree = {}
    for path in paths:
        if not any(path.startswith(f"{wider}.") for wider in paths):
            branch = tree
            for name in path.split("."):
                branch = branch.setdefault(name, {})
    return tree


def _keep(value: Any, kept: FieldTree) -> Any:
    if kept and isinstance(value, list):
        return [_keep(item, kept) for item in value]
    if kept and isinstance(value, dict):
        return {name: _keep(value[name], branch) for name, branch in kept.items() if name in value}
    return value
