"""Jobs on dead pipes that work in short steps, and hold nothing open between them. No sample sees them work."""

import json
import os
import socket

from tests.zoo.registry import doubtful_leak, wanted


def spawned_by_node(s, command, until=None):
    """Node's `spawn` gives it three sockets, whose far ends close when Node exits."""
    program, *arguments = ["sh", "-c", command] if isinstance(command, str) else command
    code = f"console.log(require('child_process').spawn('{program}', {json.dumps(arguments)}).pid); process.exit()"
    job = int(s.run("setsid", "-w", *s.node(code)))
    s.wait(job, until)
    return job


@wanted("steps", needs=("node",))
def job_that_posts_now_and_then(s):
    s.kept.append(socket.create_server(("127.0.0.1", s.port)))
    code = "ready(); setInterval(() => require('net').connect(PORT, '127.0.0.1').end('POST /').unref().destroy(), 3000)"
    return spawned_by_node(s, s.node(code))


@wanted("steps", needs=("node",))
def job_that_watches_an_inbox(s):
    os.mkdir("inbox")
    return spawned_by_node(s, s.node("fs.watch('inbox', (_, name) => fs.rmSync(`inbox/${name}`)); ready()"))


@wanted("steps", needs=("node", "curl"))
def download_between_retries(s):
    retries = ["--retry", "9", "--retry-delay", "600", "--retry-connrefused"]
    return spawned_by_node(s, ["curl", "-sO", *retries, f"http://127.0.0.1:{s.port}/release"], until="curl")


@wanted("steps", needs=("node",))
def delayed_copy(s):
    return spawned_by_node(s, "sleep 600 && cp old live", until="sleep")


@wanted("steps", needs=("node",))
def job_that_appends_to_a_dated_file_among_many(s):
    for day in range(1000):
        s.write(f"logs/{day}", "")
    return spawned_by_node(s, "while :; do date >> logs/$(date +%F); sleep 600; done", until="sleep")


@wanted("steps")
def loop_that_touches_a_heartbeat(s):
    return s.left("while true; do touch beat; sleep 600; done", until="sleep")


@wanted("steps")
def script_without_a_suffix_that_logs_elsewhere(s):
    return s.left(["sh", s.write("sampler", f"while :; do date >> ~/samples-{s.port}; sleep 600; done")], until="sleep")


@doubtful_leak("steps", expect={"recommended_action": "review", "cmd_short": "bash"})
def polling_loop_with_a_pipeline(s):
    return s.left("until uname | grep -q Plan9; do sleep 0.1; done", until="sleep")
