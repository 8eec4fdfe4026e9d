"""A WSGI application whose routes each wait for something else."""

import fcntl
import sqlite3
import time
import urllib.request


def app(environ, start_response):
    status = "200 OK"
    match environ["PATH_INFO"]:
        case "/upstream":
            urllib.request.urlopen(environ["QUERY_STRING"]).read()
        case "/file-lock":
            with open("orders.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
        case "/sqlite":
            sqlite3.connect("app.db", timeout=3600).execute("INSERT INTO jobs VALUES (1)")
        case "/sleep":
            time.sleep(3600)
        case "/chatty":
            print("order details " * 10_000, flush=True)
        case "/broken":
            raise KeyError("discount")
        case "/login":
            print("WARNING 401 Unauthorized: invalid API key from client 127.0.0.1", flush=True)
            status = "401 Unauthorized"
    start_response(status, [("Content-Length", "2")])
    return [b"ok"]
