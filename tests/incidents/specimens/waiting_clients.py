"""Opens connections to a port or a Unix socket, sends a request on each, and keeps them all."""

import contextlib
import json
import socket
import sys
import time

address, count, request = json.loads(sys.argv[1])
family, target = (socket.AF_UNIX, address) if isinstance(address, str) else (socket.AF_INET, ("127.0.0.1", address))
connections = [socket.socket(family) for _ in range(count)]
for connection in connections:
    connection.connect(target)
    with contextlib.suppress(ConnectionError):  # a server without descriptors drops some
        connection.sendall(request.encode("latin-1"))
print("ready")
time.sleep(3600)
