"""Reads the end of what a process wrote to journald."""

from functools import partial

import msgspec

from process_triage.host.commands import HELPER_LINES, HELPER_TIMEOUT_S, run_bounded
from process_triage.model.logs import OutputPlace, RawOutput
from process_triage.redact import redact_text

LISTING_BYTES = 1024 * 1024  # room for HELPER_LINES usual entries, and few enough to be written in time
ONLY_FIELDS = "--output-fields"  # since systemd 236


def read_journal(place: OutputPlace, started_at: float) -> RawOutput:
    # Newest first, so that the cap on output drops the oldest. --since leaves out an earlier owner of the PID.
    # There is no --lines: beside either of those, it makes an old journalctl give the wrong lines.
    argv = ["journalctl", f"_PID={place.address}", f"--since=@{int(started_at) - 1}"]
    argv += ["--reverse", "--all", "--quiet", "--no-pager", "--output=json"]
    run = partial(run_bounded, timeout_s=HELPER_TIMEOUT_S, limit_bytes=LISTING_BYTES)
    listing, failure = run([*argv, f"{ONLY_FIELDS}=MESSAGE"])
    if failure and ONLY_FIELDS in failure:
        listing, failure = run(argv)
    entries = parse_journal(listing)[:HELPER_LINES][::-1]
    if not entries:
        reason = redact_text(failure or "this user sees no entries for it")
        remedy = "Run pt as root or as a member of the systemd-journal group."
        return RawOutput(unavailable=f"Its output goes to journald, but {reason}. {remedy}")
    data = b"".join(line + b"\n" for _, line in entries)
    return RawOutput(data, place.label, modified_at=entries[-1][0], line_times=tuple(at for at, _ in entries))


def parse_journal(listing: bytes) -> list[tuple[float, bytes]]:
    """The time and text of each line in `journalctl --reverse --output=json`, newest first."""
    entries = []
    for record in listing.splitlines():
        try:
            fields = msgspec.json.decode(record)
            at, message = int(fields["__REALTIME_TIMESTAMP"]) / 1e6, fields["MESSAGE"]
            # A message with colour codes or invalid UTF-8 comes as a list of bytes.
            text = message.encode(errors="replace") if isinstance(message, str) else bytes(message)
        except (ValueError, KeyError, TypeError):
            continue
        entries += [(at, line) for line in reversed(text.split(b"\n"))]
    return entries
