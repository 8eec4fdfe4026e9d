"""`pt fleet` against real sshd servers, each with its own process table."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import PT, QUICK, pt
from tests.support.processes import PIPES, start, wait_until
from tests.support.ssh_hosts import Fleet

over_ssh = pytest.mark.needs("sshd", "ssh", "ssh-keygen", "unshare", "real root")
as_root = pytest.mark.live(root=True, timeout_s=300)


def plan(fleet, *flags, **options):
    return pt("fleet", "plan", "-i", fleet.inventory, *QUICK, "--include-root", "--format", "json", *flags, **options)


def applying(planned, *flags):
    return ("fleet", "apply", "--session", planned["session_id"], "--recommended", "--settle", "0.2", *flags)


def apply(planned, *flags, **options):
    return pt(*applying(planned, "--yes", "--format", "json", *flags), **options)


def by_host(reply, field):
    return {host["host"]: host[field] for host in reply["hosts"]}


def hosts_with_leaks(fleet, **counts):
    hosts = [fleet.add(name) for name in counts]
    return {host: [host.leak() for _ in range(counts[host.name])] for host in hosts}


def survivors(leaks):
    return {host.name: len(host.alive(*pids)) for host, pids in leaks.items()}


@over_ssh
@as_root
def test_plan_apply_and_verify_on_three_hosts_and_a_closed_port():
    fleet = Fleet()
    fleet.list_host("closed")
    leaks = hosts_with_leaks(fleet, one=1, two=2, three=3)
    wanted = {host: [host.wanted_job()] for host in leaks}

    planned = plan(fleet, expect=3)
    assert by_host(planned, "status") == {"closed": "unreachable", "one": "ok", "two": "ok", "three": "ok"}
    for host, pids in leaks.items():
        assert sorted(by_host(planned, "plan")[host.name]["recommended"]["preselected_pids"]) == pids
    assert (planned["groups"][0]["families"], planned["groups"][0]["hosts"]) == (6, ["one", "two", "three"])
    assert planned["summary"]["kill_recommended"] == 6

    rehearsal = pt(*applying(planned, "--dry-run", "--max-kills", "4"), expect=4)
    assert rehearsal.stdout.count("would kill") == 4
    assert survivors(leaks) == {"one": 1, "two": 2, "three": 3}

    applied = apply(planned, expect=0)
    assert applied["canary"] == {"host": "one", "verified": True}
    assert applied["summary"]["successful"] == 6
    assert survivors(leaks) == {"one": 0, "two": 0, "three": 0}
    assert survivors(wanted) == {"one": 1, "two": 1, "three": 1}

    assert apply(planned, expect=0)["summary"]["successful"] == 0
    verified = pt("fleet", "verify", "--session", planned["session_id"], "--settle", "0", "--format", "json", expect=0)
    assert by_host(verified, "status")["closed"] == "unreachable"
    for host, pids in leaks.items():
        outcomes = by_host(verified, "verify")[host.name]["action_outcomes"]
        assert {each["target"]["pid"]: each["outcome"] for each in outcomes} == dict.fromkeys(pids, "confirmed_dead")


@over_ssh
@as_root
def test_each_kind_of_bad_host_is_named_and_hides_no_other():
    fleet = Fleet()
    fleet.add("bare", has_pt=False)
    fleet.add("slow", pt_script="exec sleep 600")
    fleet.add("newer", pt_script="""echo '{"schema_version": "2.0.0"}'""")
    fleet.add("stranger", known=False)
    fleet.add("good").leak()

    for limit_s in (4, 20, 100):  # until it is long enough for the others, on a machine as busy as this one
        planned = plan(fleet, "--host-timeout", limit_s, expect=3)
        codes = {name: error and error["code"] for name, error in by_host(planned, "error").items()}
        if list(codes.values()).count("TIMEOUT") == 1:
            break
    assert codes == {
        "bare": "CAPABILITY_MISSING",
        "slow": "TIMEOUT",
        "newer": "VERSION_MISMATCH",
        "stranger": "IO_ERROR",
        "good": None,
    }
    assert "Host key verification failed" in by_host(planned, "error")["stranger"]["message"]
    assert planned["summary"]["kill_recommended"] == 1

    table = pt(
        "fleet", "plan", "-i", fleet.inventory, "--hosts", "bare,good", *QUICK, "--include-root", expect=3
    ).stdout
    assert all(word in table for word in ("bare", "--remote-command", "good", "pt fleet apply --session pt-"))
    assert "slow" not in table
    assert plan(fleet, "--hosts", "bare", "--remote-command", PT, expect=0)["summary"]["hosts_ok"] == 1


@over_ssh
@as_root
def test_arguments_arrive_as_text_under_the_users_own_ansible_cfg():
    fleet = Fleet()
    fleet.add("echo", pt_script="""printf '%s\\0' "$@" > /tmp/received""", known=False)
    Path("ansible.cfg").write_text("[defaults]\nhost_key_checking = False\n")
    texts = {"--patterns": "{{ 7*7 }}'; touch /tmp/ran; '", "--cwd": '/a b/{% x $(touch /tmp/ran) "', "--user": "é=\\"}
    plan(fleet, *(word for pair in texts.items() for word in pair), "--min-age", "60", expect=3)
    received = Path("/tmp/received").read_text().split("\0")
    assert {flag: received[received.index(flag) + 1] for flag in texts} == texts
    assert "--min-age" in received
    assert not Path("/tmp/ran").exists()


@over_ssh
@as_root
def test_max_kills_holds_across_hosts_and_runs_and_a_lost_host_is_no_canary():
    leaks = hosts_with_leaks(fleet := Fleet(), lost=1, one=2, two=2)
    planned = plan(fleet, expect=0, env={"ANSIBLE_SSH_ARGS": "-o ControlMaster=no"})
    next(iter(leaks)).stop_sshd()

    first = apply(planned, "--max-kills", "3", expect=3)
    assert (by_host(first, "status")["lost"], first["canary"]["host"]) == ("unreachable", "one")
    assert survivors(leaks) == {"lost": 1, "one": 0, "two": 1}
    assert apply(planned, expect=4)["summary"]["kills_counted"] == 3
    assert survivors(leaks) == {"lost": 1, "one": 0, "two": 1}
    apply(planned, "--max-kills", "5", expect=3)
    assert survivors(leaks) == {"lost": 1, "one": 0, "two": 0}


@over_ssh
@as_root
def test_a_canary_that_does_not_verify_stops_every_run():
    fleet = Fleet()
    # Its leak comes back between apply and verify.
    wait = "touch /tmp/killed; until [ -e /tmp/back ]; do sleep 0.05; done"
    canary = fleet.add("canary", pt_script=f'if [ "$2" = verify ]; then {wait}; fi; exec {PT} "$@"')
    canary.leak()
    leaks = hosts_with_leaks(fleet, other=1)
    planned = plan(fleet, expect=0)

    run = start([PT, *applying(planned, "--yes", "--format", "json")], stdout=subprocess.PIPE)
    wait_until(Path("/tmp/killed").exists, timeout_s=90)
    canary.leak()
    Path("/tmp/back").touch()
    reply = json.loads(run.communicate()[0])
    assert (run.returncode, reply["canary"]) == (3, {"host": "canary", "verified": False})
    assert "respawned" in reply["error"]["message"]
    assert by_host(apply(planned, expect=3), "held_back") == {"canary": 0, "other": 1}
    assert survivors(leaks) == {"other": 1}
    apply(planned, "--canary", "other", expect=0)
    assert survivors(leaks) == {"other": 0}


@over_ssh
@as_root
def test_a_hosts_own_limit_is_not_overridden():
    leaks = hosts_with_leaks(fleet := Fleet(), strict=2)
    next(iter(leaks)).configure("max_kills = 1")
    applied = apply(plan(fleet, expect=0), "--max-kills", "100", expect=4)
    assert [each["gate"] for each in by_host(applied, "apply")["strict"]["results"]] == [None, "blast_radius_limit"]
    assert (survivors(leaks), applied["summary"]["kills_counted"]) == ({"strict": 1}, 1)


@over_ssh
@as_root
def test_term_ends_a_run_and_leaves_no_files():
    fleet = Fleet()
    fleet.add("slow", pt_script="touch /tmp/begun; exec sleep 600")
    run = start([PT, "fleet", "plan", "-i", fleet.inventory], **PIPES)
    wait_until(Path("/tmp/begun").exists, timeout_s=90)
    run.send_signal(signal.SIGTERM)
    assert run.wait(30) == 6
    assert not list(Path("/tmp").glob("pt-fleet-*"))


@pytest.mark.live
def test_bad_input_is_refused_before_any_host_is_asked():
    Path("hosts.ini").write_text("here ansible_connection=local\n")
    session = ("--session", "pt-20260301-091500-abcd")
    assert "missing.ini" in pt("fleet", "plan", "-i", "missing.ini", expect=10).stderr
    assert "no host" in pt("fleet", "plan", "-i", "hosts.ini", "--hosts", "elsewhere", expect=10).stderr
    pt("fleet", "plan", "-i", "hosts.ini", "--hosts", "", expect=10)
    pt("fleet", "plan", "-i", "hosts.ini", "--cwd", "relative", expect=10)
    assert "--yes" in pt("fleet", "apply", *session, "--recommended", expect=10).stderr
    pt("fleet", "apply", *session, "--recommended", "--yes", "--format", "json", expect=15)
    pt("fleet", "verify", "--session", "../state.db", expect=15)


@pytest.mark.live
def test_ansible_is_found_off_the_path_and_a_missing_extra_is_exit_11():
    Path("hosts.ini").write_text("here ansible_connection=local\n")
    command = ("fleet", "plan", "-i", "hosts.ini", "--remote-command", PT, "--sample", "0.1")
    assert "1 of 1 host answered" in pt(*command, env={"PATH": "/usr/bin:/bin"}, expect=0).stdout
    without = "import sys; sys.modules['ansible_runner'] = None; from process_triage.cli.main import main; main()"
    done = subprocess.run([sys.executable, "-c", without, *command], capture_output=True, text=True)
    assert done.returncode == 11
    assert "[fleet]" in done.stderr
