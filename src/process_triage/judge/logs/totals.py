"""What the logs of one process say together."""

from collections.abc import Sequence

from msgspec.structs import replace

from process_triage.model.logs import LogReading


def in_context(logs: Sequence[LogReading]) -> list[LogReading]:
    """Without the retries and loops that another of its logs explains."""
    is_serving = any(log.serves_clients for log in logs)

    def explained(log: LogReading) -> LogReading:
        if log.stream == "kept":  # it is the descendant that retries
            return replace(log, retry_line=None, retry_due_in_s=None, loop_line=None, loop_repeats=0)
        if is_serving and not log.serves_clients:  # an error log omits the successes between its failures
            return replace(log, loop_line=None, loop_repeats=0)
        return log

    return [explained(log) for log in logs]


def shown_streams(logs: Sequence[LogReading]) -> tuple[LogReading, LogReading]:
    """For stdout and stderr. Where stdout has nothing, a log stands in: its own events first, then its requests."""
    stdout = logs[0]
    stderr = next((log for log in logs if log.stream == "stderr"), LogReading())
    others = [log for log in logs if log.stream in ("other", "kept") and log.tail is not None]
    if stdout.quiet_s is not None or not others:
        return stdout, stderr
    best = min(
        others, key=lambda log: (log.quiet_s is None, log.stream == "kept", log.serves_clients, log.quiet_s or 0)
    )
    return stdout if best.quiet_s is None and stdout.tail is not None else best, stderr


def error_counts(logs: Sequence[LogReading]) -> dict[str, int]:
    return {kind: sum(log.counts.get(kind, 0) for log in logs) for kind in _kinds(logs)}


def error_signals(logs: Sequence[LogReading]) -> dict[str, int | None]:
    """None for a kind with lines that may or may not be of the last minute."""
    undated = {kind for log in logs for kind in log.undated_kinds}
    return {kind: None if kind in undated else sum(log.signals.get(kind, 0) for log in logs) for kind in _kinds(logs)}


def _kinds(logs: Sequence[LogReading]) -> list[str]:
    return list(dict.fromkeys(kind for log in logs for kind in log.counts))
