"""`--fields`: which names a reply offers, and keeping only those."""

from collections.abc import Iterable
from typing import Any

from msgspec import inspect

from process_triage.model.errors import ErrorCode, TriageError
from process_triage.model.replies import Envelope
from process_triage.render.shaping import ENVELOPE_FIELDS, ROW_FIELDS, Document

Kept = dict[str, "Kept"]  # an empty branch keeps all that lies under it

ROW_LIKE_FIELDS = (*ROW_FIELDS, "candidate", "session")
ALWAYS_KEPT = (*ENVELOPE_FIELDS, "summary", "prose_summary")


def check_fields(reply_type: type[Envelope], paths: Iterable[str]) -> tuple[str, ...]:
    """The paths in lower case. They name fields of the reply's rows, or of the reply itself if it has no rows."""
    top = _fields_of(inspect.type_info(reply_type))
    rows = [kind for name, kind in top.items() if name in ROW_FIELDS]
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
    if any(name in document for name in ROW_FIELDS):
        cut = {name: _keep(value, kept) if name in ROW_LIKE_FIELDS else value for name, value in document.items()}
    else:
        cut = {name: value for name, value in document.items() if name in ALWAYS_KEPT}
        cut = cut | _keep(document, kept) | cut
    return cut | {"fields": list(paths)}


def _as_tree(paths: tuple[str, ...]) -> Kept:
    tree: Kept = {}
    for path in paths:
        if not any(path.startswith(f"{wider}.") for wider in paths):
            branch = tree
            for name in path.split("."):
                branch = branch.setdefault(name, {})
    return tree


def _keep(value: Any, kept: Kept) -> Any:
    if kept and isinstance(value, list):
        return [_keep(item, kept) for item in value]
    if kept and isinstance(value, dict):
        return {name: _keep(value[name], branch) for name, branch in kept.items() if name in value}
    return value
