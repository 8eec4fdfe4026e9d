"""A FUSE file system whose server can be told to take requests and never answer them.

It speaks the kernel's protocol itself, and runs as a program: `fuse.py DESCRIPTOR`. Every name is a file that holds
CONTENT, and one that ends in `.d` is a folder. A line on its stdin lists the requests to leave unanswered from then on.
"""

import contextlib
import errno
import os
import select
import stat
import struct
import sys
import time

LOOKUP, FORGET, GETATTR, OPEN, READ, WRITE, RELEASE, FLUSH, INIT, INTERRUPT = 1, 2, 3, 14, 15, 16, 18, 25, 26, 36
OPENDIR, READDIR, RELEASEDIR, BATCH_FORGET = 27, 28, 29, 42
EVERYTHING = range(64)
HEADER, DIRECT_IO = struct.Struct("IIQQ16x"), 1
CONTENT = b"2026-01-05 10:00:00 INFO served from afar\n"


@contextlib.contextmanager
def mounted(point):
    """For root in a sandbox. Gives the server, whose end releases all who wait for it."""
    from tests.support import processes, sandbox

    os.mkdir(point)
    device = os.open("/dev/fuse", os.O_RDWR)
    sandbox.mount("notes", point, "fuse.notes", options=f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other")
    server = processes.start([sys.executable, "-uSI", __file__, str(device)], pass_fds=[device], **processes.PIPES)
    os.close(device)
    try:
        yield server
    finally:
        server.kill()
        server.wait()


def stop_answering(server, requests=EVERYTHING):
    server.stdin.write(" ".join(map(str, requests)).encode() + b"\n")
    server.stdin.flush()
    assert server.stdout.readline() == b"agreed\n"


def _attributes(node, names):
    mode = stat.S_IFDIR | 0o755 if names[node].endswith(b".d") else stat.S_IFREG | 0o644
    return struct.pack("6Q10I", node, len(CONTENT), 1, *[int(time.time())] * 3, 0, 0, 0, mode, 1, 0, 0, 0, 4096, 0)


def _answer(request, node, body, names):
    """None for a request that it does not know. Nothing may be cached."""
    if request == LOOKUP:
        name = body.rstrip(b"\0")
        if name not in names:
            names.append(name)
        return struct.pack("Q32x", names.index(name)) + _attributes(names.index(name), names)
    if request == READ:
        offset, size = struct.unpack_from("8xQI", body)
        return CONTENT[offset : offset + size]
    if request == WRITE:
        return body[16:20] + bytes(4)
    return {
        INIT: struct.pack("4I2HI40x", 7, 31, 0, 0, 16, 12, 65536),
        GETATTR: bytes(16) + _attributes(node, names),
        OPEN: struct.pack("QI4x", 0, DIRECT_IO),
        OPENDIR: bytes(16),
        **dict.fromkeys((READDIR, FLUSH, RELEASE, RELEASEDIR), b""),
    }.get(request)


def _serve(device):
    names, unanswered = [b"", b".d"], set()
    while True:
        if 0 in select.select([0, device], [], [])[0]:
            if not (line := os.read(0, 4096)):
                return
            unanswered = set(map(int, line.split()))
            print("agreed")
            continue
        raw = os.read(device, 1 << 18)
        _, request, number, node = HEADER.unpack_from(raw)
        if request not in (*unanswered, FORGET, BATCH_FORGET, INTERRUPT):
            answer = _answer(request, node, raw[HEADER.size :], names)
            error, answer = (-errno.ENOSYS, b"") if answer is None else (0, answer)
            os.write(device, struct.pack("IiQ", 16 + len(answer), error, number) + answer)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
