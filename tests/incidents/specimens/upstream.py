"""usage: upstream.py BEHAVIOUR PORT. An HTTP server that logs each request, and then answers well, badly or never."""

import contextlib
import socket
import sys
import threading
import time


def head(status, length):
    return f"HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n".encode()


def ok(connection):
    connection.sendall(head("200 OK", 2) + b"ok")


def unhurried(connection):
    time.sleep(0.2)
    ok(connection)


def rate_limited(connection):
    connection.sendall(head("429 Too Many Requests", 0))


def unauthorized(connection):
    connection.sendall(head("401 Unauthorized\r\nWWW-Authenticate: Basic", 0))


def silent(connection):
    pass


def stalls(connection):
    connection.sendall(head("200 OK", 10**8) + bytes(10**5))


def slow(connection):
    connection.sendall(head("200 OK", 10**8))
    while True:
        connection.sendall(bytes(4096))
        time.sleep(0.4)


def serve(connection, answer):
    with connection, contextlib.suppress(ConnectionError):
        while connection.recv(65536):
            print("request")
            answer(connection)


behaviours = ok, unhurried, rate_limited, unauthorized, silent, stalls, slow
behaviour = {each.__name__: each for each in behaviours}[sys.argv[1]]
listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
while True:
    threading.Thread(target=serve, args=(listener.accept()[0], behaviour)).start()
