"""Masks secrets in command lines and logs, before anything is stored or shown.

A secret is known by its name (`--password x`), its place (`curl -u a:b`, a URL), its label or its shape (`ghp_...`).
Most text holds none, so the rules are loaded, and each expression compiled, only after a substring test finds a hint.
"""
# ruff: noqa: PLC0415

from collections.abc import Sequence

from process_triage.redact.known import ALL_HINTS, MASK

__all__ = ["MASK", "redact_argv", "redact_text"]


def redact_text(text: str) -> str:
    """The text with each secret replaced by `[REDACTED]`. Masking it again changes nothing."""
    return _masked_if_hinted(text, ALL_HINTS)


def redact_argv(argv: Sequence[str]) -> list[str]:
    """The same arguments, in the same places, with each secret replaced by `[REDACTED]`."""
    lowered = " ".join(argv).lower()
    if not (hints := [hint for hint in ALL_HINTS if hint in lowered]):
        return list(argv)
    from process_triage.redact.arguments import masked_arguments

    return masked_arguments(argv, lambda argument: _masked_if_hinted(argument, hints))


def _masked_if_hinted(text: str, hints: Sequence[str]) -> str:
    lowered = text.lower()
    for hint in hints:
        if hint in lowered:
            from process_triage.redact.masking import masked_text

            return masked_text(text)
    return text
