"""Sends requests in turn, and adds a byte to `answered` for each. It ends at the first reply that is not as given."""

import itertools
import json
import socket
import sys
import time

port, exchanges, keep_alive = json.loads(sys.argv[1])
connection = None
with open("answered", "wb", buffering=0) as tally:
    for request, expected in itertools.cycle(exchanges):
        connection = connection or socket.create_connection(("127.0.0.1", port))
        connection.sendall(request.encode("latin-1"))
        reply = b""
        while expected.encode() not in reply:
            reply += connection.recv(65536) or sys.exit(f"no {expected!r} in {reply!r}")
        tally.write(b".")
        time.sleep(0.1)
        if not keep_alive:
            connection.close()
            connection = None
