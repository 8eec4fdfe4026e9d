"""Find abandoned processes, end them safely, and tell why a stuck one is stuck.

Importing the package loads nothing else. Each name is imported when it is first used.
"""

TYPE_CHECKING = False  # type checkers take it as true; the real one would cost the import of typing

if TYPE_CHECKING:
    from process_triage.model.candidate import Candidate
    from process_triage.model.errors import ErrorCode, ExitCode, TriageError
    from process_triage.model.outcomes import Applied, Verified
    from process_triage.model.replies import Explanation, Plan
    from process_triage.model.version import VERSION
    from process_triage.workflow.api import apply, explain, plan, verify
    from process_triage.workflow.introspect import TOOL_DESCRIPTOR, local_process_introspect

    __version__: str = VERSION

__all__ = [
    "TOOL_DESCRIPTOR",
    "Applied",
    "Candidate",
    "ErrorCode",
    "ExitCode",
    "Explanation",
    "Plan",
    "TriageError",
    "Verified",
    "__version__",
    "apply",
    "explain",
    "local_process_introspect",
    "plan",
    "verify",
]

_NAMES_BY_MODULE = {
    "model.candidate": ("Candidate",),
    "model.errors": ("ErrorCode", "ExitCode", "TriageError"),
    "model.outcomes": ("Applied", "Verified"),
    "model.replies": ("Explanation", "Plan"),
    "model.version": ("__version__",),
    "workflow.api": ("apply", "explain", "plan", "verify"),
    "workflow.introspect": ("TOOL_DESCRIPTOR", "local_process_introspect"),
}

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        from importlib import import_module  # noqa: PLC0415 - importing the package loads nothing

        for module, names in _NAMES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), "VERSION" if name == "__version__" else name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
