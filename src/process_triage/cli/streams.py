"""Writes to standard output and error, whatever the locale and whether or not anyone still reads."""

import os
import select
import sys

STDIN, STDOUT, STDERR = 0, 1, 2


def write_bytes(data: bytes, descriptor: int = STDOUT) -> bool:
    """False when the reader has left, as `head` does."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except BrokenPipeError:
            return False
    return True


def write_text(text: str, descriptor: int = STDOUT, end: str = "\n") -> bool:
    return write_bytes((text + end).encode(encoding(), "replace"), descriptor)


def tell(text: str, end: str = "\n") -> None:
    """Writes to standard error. Failing to is never worth a failure of its own."""
    try:
        write_text(text, STDERR, end)
    except OSError:
        return


def encoding() -> str:
    return getattr(sys.stdout, "encoding", None) or "ascii"


def prepare() -> None:
    """Fills closed standard descriptors, so that no file of ours takes their numbers and receives our output."""
    for descriptor in (STDIN, STDOUT, STDERR):
        try:
            os.fstat(descriptor)
        except OSError:
            os.open(os.devnull, os.O_RDWR)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="replace")


def flush() -> None:
    """Leaves nothing that the interpreter could fail to flush, which would make it exit 120."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except (OSError, ValueError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), STDOUT if stream is sys.stdout else STDERR)
