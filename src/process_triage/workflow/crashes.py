"""What pt says of a bug in itself. It needs no outside library, since a broken one may be the cause."""

import logging
import os
import re
import traceback

from process_triage.redact import redact_text

CRASH_ADVICE = "This is a bug in pt or a damaged installation. Run it again with PT_DEBUG=1, and report the traceback."


def crash_site(failure: BaseException) -> str:
    sites = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(failure.__traceback__)]
    return f"{os.path.basename(sites[-1][0])}:{sites[-1][1]}" if sites else "?"


def crash_message(failure: BaseException) -> str:
    """Logs the traceback too, which PT_DEBUG=1 shows."""
    logging.getLogger(__name__).debug("Internal error", exc_info=failure)
    detail = _escaped(" ".join(redact_text(str(failure))[:300].split())).removesuffix(".")
    return f"Internal error at {crash_site(failure)}: {type(failure).__name__}: {detail}."


def _escaped(text: str) -> str:
    return re.sub(r"[^ -~]", lambda found: ascii(found[0])[1:-1], text)


class _MaskingFormatter(logging.Formatter):
    """A record may quote a process: its secrets must not show, nor its control characters act."""

    def format(self, record: logging.LogRecord) -> str:
        trace = redact_text(self.formatException(record.exc_info)).split("\n") if record.exc_info else ()
        return "\n".join(map(_escaped, (f"{record.name}: {redact_text(record.getMessage())}", *trace)))


def log_to_standard_error() -> None:
    handler, logger = logging.StreamHandler(), logging.getLogger("process_triage")
    handler.setFormatter(_MaskingFormatter())
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False  # the MCP library's own handler would print each record again, unmasked
    logging.raiseExceptions = False  # as would logging's report of a record that it cannot format
