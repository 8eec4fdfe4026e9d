"""Real Docker and Podman: names, ports, logs, and processes that outlive their client."""

import json
import shlex
import subprocess

import pytest

from tests.machine.scene import marked_kill, row_of

IMAGE = "localhost/busybox"
RETRYING = 'while :; do echo "HTTP 429 Too Many Requests, retrying in 3s"; sleep 3; done'
SERVER, WITH_SERVER = "/tools/mcp-server-notes", "-v /srv/tools:/tools --network none"
SERVER_SOURCE = "#include <unistd.h>\nint main(void) { for (;;) sleep(60); }"  # it ignores the end of its input
REMOVE = {"docker": "docker rm --force", "podman": "podman rm --force --ignore --time 0"}
GRACE = ("--grace", "1")


def main_pid(guest, engine, name, user="root"):
    started = f"{engine} inspect --format '{{{{.State.Pid}}}}' {name} 2>/dev/null | grep -vx 0"
    return int(guest.until(started, user))


def run(scene, engine, name, options, command, user="root"):
    scene.afterwards(f"{REMOVE[engine]} {name}", user)
    return int(
        scene.guest.sh(
            f"""{engine} run -d --name {name} {options} {IMAGE} {command} >/dev/null
            {engine} inspect --format '{{{{.State.Pid}}}}' {name}""",
            user,
        ).stdout
    )


def attach(scene, command, ready, user="dev", stdin="< <(exec sleep 3000)"):
    """Starts a client, as an agent does for an MCP server. Returns its PID and that of what it started."""
    client = int(scene.guest.sh(f"exec 2>/dev/null 3>&1 >/dev/null; {command} 3>&- {stdin} & echo $! >&3", user).stdout)
    scene.afterwards(f"kill -KILL {client} $(ps -o pid= --ppid {client})")
    return client, int(scene.guest.until(f"pgrep -xf {shlex.quote(ready)}"))


def kill_clients(scene, *clients):
    for client in clients:
        scene.guest.sh(f"kill -KILL $(ps -o pid= --ppid {client}) {client}")
        scene.wait_for_exit(client)


@pytest.mark.parametrize(("engine", "user"), [("docker", "dev"), ("podman", "root")])
def test_a_published_port_stands_for_its_container(guest, scene, engine, user):
    script = shlex.quote(f"httpd -p 80; {RETRYING}")
    main = run(scene, engine, "shop", "--restart always -p 127.0.0.1:8080:80 -p 8081:80", f"sh -c {script}")
    guest.until(f"test $({engine} logs shop | wc -l) -ge 4")

    why = guest.pt("why", ":8081", user=user)
    assert [holder["pid"] for holder in why["holders"]] == [main]
    container = why["candidate"]["container"]
    assert (container["engine"], container["name"], len(container["id"])) == (engine, "shop", 64)
    assert why["candidate"]["supervisor"]["supervisor_command"] == f"{engine} stop shop"
    assert why["candidate"]["evidence"]["ports"] == [8080, 8081]
    (seen,) = why["introspections"]
    assert "429" in seen["stdout_tail"] and seen["stdout_source"] == f"the {engine} log of shop"
    assert (seen["container"], why["diagnosis"]["state"]) == (container, "retrying")

    assert f"PID {main}, sh, in container shop" in guest.sh("pt why shop", user).stdout
    starters = [group["started_by"] for group in guest.pt("ps", "--port", 8080, user=user)["groups"]]
    assert [(each["name"], each["kind"]) for each in starters if each] == [("shop", "container")]

    (said,) = guest.pt("kill", ":8080-8081", "--dry-run", *GRACE, user=user)["results"]
    assert f"This stops the container shop, with: {engine} stop -t 1 shop" in said["warnings"]
    done = guest.pt("kill", ":8080", "--yes", *GRACE, user=user, expect=0)
    (outcome,) = done["action_outcomes"]
    assert (outcome["outcome"], outcome["target"]["container"]) == ("confirmed_dead", container)
    assert outcome["resources_freed"]["ports"] == [8080, 8081]
    assert guest.sh(f"{engine} ps -q").stdout == ""


def test_without_the_right_to_ask_pt_says_so_and_ends_no_proxy(guest, scene):
    main = run(scene, "docker", "shop", "-p 8080:80", "httpd -f -p 80")
    why = guest.pt("why", main, user="guest")
    assert why["candidate"]["container"]["name"] is None
    assert any("docker cannot be asked" in warning and "Permission denied" in warning for warning in why["warnings"])
    assert "Permission denied" in why["introspections"][0]["stdout_unavailable"]
    assert scene.plan(user="guest")["warnings"] == []

    scene.afterwards("systemctl kill --kill-whom=main -s CONT docker")
    guest.sh("systemctl kill --kill-whom=main -s STOP docker")
    refused = guest.pt("kill", ":8080", "--yes")
    assert "forwarded to a container" in refused["error"]["message"]
    assert guest.sh("pgrep -c docker-proxy").stdout != "0\n"


@pytest.fixture(scope="module")
def server(guest, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    build = ["gcc", "-static", "-x", "c", "-o", "mcp-server-notes", "-"]
    subprocess.run(build, input=SERVER_SOURCE, text=True, cwd=folder, check=True)
    guest.put(["mcp-server-notes"], "/srv/tools", beside=folder)


@pytest.mark.parametrize(("engine", "user"), [("docker", "dev"), ("podman", "root")])
def test_what_outlives_its_client_is_listed_and_nothing_else(guest, scene, engine, user, server):
    scene.afterwards(f"{REMOVE[engine]} left served piped sleeper")
    detached = run(scene, engine, "box", f"-i {WITH_SERVER}", f"{SERVER} detached")

    def start(name, command, **options):
        return attach(scene, f"{engine} run -i --name {name} {WITH_SERVER} {IMAGE} {command}", command, user, **options)

    def add(command):
        return attach(scene, f"{engine} exec -i box {command}", command, user)

    _, served = start("served", f"{SERVER} served")
    client, left = start("left", f"{SERVER} left")
    sleepers_client, sleeper = start("sleeper", "sleep 3001")
    _, served_exec = add(f"{SERVER} served-exec")
    execs_client, left_exec = add(f"{SERVER} left-exec")
    guest.sh(f"{engine} exec -d -i box sleep 3002")
    detached_exec = int(guest.until("pgrep -xf 'sleep 3002'"))
    assert scene.plan("--include-root")["candidates"] == []

    kill_clients(scene, client, sleepers_client, execs_client)
    _, piped = start("piped", f"{SERVER} piped", stdin="</dev/null")
    plan = scene.plan("--include-root")
    assert {row["pid"] for row in plan["candidates"]} == {left, left_exec, sleeper}, json.dumps(plan)
    assert marked_kill(plan) == {left, left_exec}, json.dumps(plan)
    assert [row_of(plan, pid)["container"]["name"] for pid in (left, left_exec)] == ["left", "box"]

    if user == "root":
        done = scene.apply(plan, "--recommended", *GRACE, expect=2)
    else:  # who may use the engine, and may neither read nor signal what it runs
        theirs = scene.plan(user=user)
        assert {row["pid"] for row in theirs["candidates"]} == {left, left_exec, sleeper}, json.dumps(theirs)
        assert marked_kill(theirs) == set()
        done = scene.apply(theirs, "--pids", f"{left},{left_exec}", *GRACE, user=user, expect=2)
    (stopped,) = (result for result in done["results"] if result["target"]["pid"] == left)
    assert f"This stops the container left, with: {engine} stop -t 1 left" in stopped["warnings"]
    wanted = [detached, served, piped, sleeper, served_exec, detached_exec]
    assert scene.living(left, left_exec, *wanted) == wanted


def test_a_container_that_is_a_service_is_stopped_as_one(guest, scene):
    """With the options that Quadlet gives Podman."""
    scene.afterwards(f"systemctl stop web; systemctl reset-failed web; {REMOVE['podman']} web")
    unit = "--unit web -p Delegate=yes -p Type=notify -p NotifyAccess=all -p KillMode=mixed -p Restart=always"
    unit += " -p TimeoutStopSec=1"
    podman = f"podman run -d --name web --replace --cgroups=split --sdnotify=conmon --network none {IMAGE} sleep 3000"
    guest.sh(f"systemd-run {unit} {podman}")
    main = main_pid(guest, "podman", "web")
    assert "/web.service/libpod-payload-" in guest.sh(f"cat /proc/{main}/cgroup").stdout

    row = guest.pt("why", "web")["candidate"]
    assert (row["pid"], row["supervisor"]["supervisor_command"]) == (main, "systemctl stop web.service")
    guest.pt("kill", main, "--yes", expect=0)
    assert guest.sh("systemctl is-active web", check=False).stdout != "active\n"


def test_root_reaches_a_users_own_podman_as_that_user(guest, scene):
    guest.sh(f"podman import /opt/busybox.tar {IMAGE}", "guest")
    scene.afterwards("podman system migrate", "guest")  # ends the process that keeps its namespaces
    script = shlex.quote("echo open for orders; exec httpd -f -p 80")
    main = run(scene, "podman", "mine", "-p 8080:80", f"sh -c {script}", "guest")
    assert scene.plan(user="guest")["candidates"] == []
    why = guest.pt("why", ":8080")
    assert (why["candidate"]["pid"], why["introspections"][0]["stdout_tail"]) == (main, "open for orders")
    command = why["candidate"]["supervisor"]["supervisor_command"]
    assert command.startswith("sudo -u ") and command.endswith(" podman stop mine")
    guest.pt("kill", ":8080", "--yes", *GRACE, expect=0)
    assert scene.living(main) == []


def test_root_asks_the_manager_of_the_user_whose_unit_it_is(guest, scene):
    scene.afterwards("systemctl --user stop quiet", "guest")
    guest.sh("systemd-run --user --unit quiet -p Restart=always env -i sleep 3003", "guest")
    main = int(guest.until("pgrep -xf 'sleep 3003'"))
    command = guest.pt("agent", "explain", "--pid", main)["candidate"]["supervisor"]["supervisor_command"]
    assert command.endswith(" systemctl --user stop quiet.service")
    guest.sh(command)
    assert scene.living(main) == []
