"""Runs as the first process of a gVisor sandbox. Stages a few jobs, and prints what pt made of them as JSON."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

SELECTION = ("--min-age", "0", "--include-root")


def orphan(command):
    """Starts it on three pipes, from a shell that exits at once. Their far ends close."""
    script = f"exec 3<&0; {command} <&3 3<&- & echo $!"
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["sh", "-c", script], start_new_session=True, **pipes) as shell:
        return int(shell.stdout.readline())


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def wait_for_port(port):
    while True:
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.5)


def pt(*arguments):
    done = subprocess.run(["pt", *map(str, arguments)], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    return {"code": done.returncode, "stdout": done.stdout, "stderr": done.stderr}


def main():
    os.environ.clear()  # ssh's variables would mark every job as meant to stay
    os.environ.update(HOME="/tmp/home", PATH="/usr/local/bin:/usr/bin:/bin")
    os.mkdir("/tmp/home")
    os.chdir("/tmp/home")
    # The agent that started this server has ended, so only the SIGHUP that nohup ignores says that it is wanted.
    server = "nohup python3 -m http.server --bind 127.0.0.1 8000 >server.log 2>&1"
    pids = {"server": orphan(f"CODEX_THREAD_ID=ended {server}")}
    wait_for_port(8000)
    os.mkfifo("jobs")
    pids |= {"waiter": orphan("cat jobs"), "leak": orphan("sleep 3600")}
    said = {"capabilities": pt("agent", "capabilities"), "check": pt("check", *SELECTION)}
    said["plan"] = pt("agent", "plan", *SELECTION)
    said["kill"] = pt("kill", pids["leak"], "--yes", "--format", "json")
    said["run"] = pt("run", "--", "true")
    print(json.dumps({"pids": pids, "said": said, "alive": [name for name in pids if is_alive(pids[name])]}))


if __name__ == "__main__":
    main()
