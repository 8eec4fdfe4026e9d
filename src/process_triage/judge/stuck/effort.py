"""Is it at work, or does it only tick? A spinner, a meter or a heartbeat shows life, and no progress."""

from process_triage.judge import activity
from process_triage.judge.stuck.waits import Observed

BUSY_CPU_PCT = 50
NOTABLE_GROWTH_BYTES = 256 * 1024
TICKING_BYTES_PER_S = 128 * 1024  # a full-screen program moves this much to turn a spinner
WAKEUP_BYTES = 64  # an event loop moves a few bytes just to wake itself
JUST_NOW_S, LATELY_S = 2, 10
STEADY_LINES = 4
STARTUP_S = 1.0


def is_busy(seen: Observed) -> bool:
    """On a crowded machine a busy thread gets little CPU, but it never goes to sleep."""
    return seen.cpu_pct >= BUSY_CPU_PCT or any(one.wait.kind == "running" and one.wait.lasted for one in seen.waits)


def moved_bytes(seen: Observed) -> int:
    """As far as is known. Sockets are mostly not counted."""
    return seen.traffic.moved_bytes if seen.traffic else 0


def is_serving(seen: Observed) -> bool:
    """It answered a client during the sample."""
    return any(each.sent_packets and each.since_sent_s < seen.sample_s for each in seen.client_exchanges)


def has_a_fresh_request(seen: Observed) -> bool:
    asked = (each for each in seen.client_exchanges if each.received_packets and not each.sent_last)
    return any(each.since_received_s < JUST_NOW_S for each in asked)


def does_real_work(seen: Observed) -> bool:
    return is_busy(seen) or moved_bytes(seen) > TICKING_BYTES_PER_S * seen.sample_s or is_serving(seen)


def reports_progress(seen: Observed) -> bool:
    """Its log has news, and not the same status again."""
    return any(
        not log.is_meter for log in seen.logs if log.grew or _is_fresh(log.quiet_s, JUST_NOW_S, log.recent_lines)
    )


def is_active(seen: Observed) -> bool:
    return is_busy(seen) or any(log.grew for log in seen.logs)


def is_talking(seen: Observed) -> bool:
    return any(log.grew for log in seen.logs) or wrote_within(seen, JUST_NOW_S, STEADY_LINES)


def wrote_within(seen: Observed, seconds: float, lines: int) -> bool:
    return any(_is_fresh(log.quiet_s, seconds, log.recent_lines, lines) for log in seen.logs if not log.is_startup_only)


def _is_fresh(quiet_s: float | None, seconds: float, recent_lines: int, lines: int = STEADY_LINES) -> bool:
    return quiet_s is not None and quiet_s < seconds and recent_lines >= lines


def shows_work(seen: Observed) -> bool:
    newest_s = min(JUST_NOW_S, seen.view.age_s(seen.pid) - STARTUP_S)
    own_files = (one for one in seen.held if one.fd > 2 and one.modified_ago_s is not None and not seen.children)
    fills_a_file = seen.all_rested_s < JUST_NOW_S and any((one.modified_ago_s or 0) < newest_s for one in own_files)
    return (
        seen.cpu_pct >= activity.COMPUTING_CPU_PCT
        or wrote_within(seen, LATELY_S, 2)
        or (fills_a_file and not seen.listens)
    )


def only_computes(seen: Observed) -> bool:
    if seen.traffic is None or seen.traffic.moved_bytes or is_talking(seen) or wrote_within(seen, LATELY_S, 2):
        return False
    first, last = seen.details.counters[0], seen.details.counters[-1]
    return abs(last.rss_bytes - first.rss_bytes) <= NOTABLE_GROWTH_BYTES and not is_serving(seen)


def measured(seen: Observed) -> str:
    traffic = seen.traffic
    io = f" and moved {traffic.moved_bytes} bytes in {traffic.calls} calls" if traffic else ""
    return f"In {seen.sample_s:.1f} s PID {seen.pid} used {seen.cpu_pct:.0f}% of a CPU{io}."
