"""What a host costs `pt fleet plan`, and the time to merge 1,000 replies: python -m benchmarks.fleet"""

import resource
import statistics
import sys
import time

from process_triage.context import stamp
from process_triage.fleet import transport, verbs
from process_triage.fleet.verbs import merge_plans
from process_triage.model.fleet import HostAccess
from process_triage.render.fleet import fleet_plan_text
from process_triage.render.page import Page
from process_triage.render.shaping import Shape, render_json
from process_triage.store.fleet_sessions import FleetSessions
from process_triage.store.sessions import new_session_id
from tests.support import sandbox
from tests.support.ssh_hosts import Fleet

HOSTS, LEAKS_PER_HOST, RUNS, TARGET_S = 1000, 10, 5, 5.0
REPLAYED_HOSTS = 200
FLAGS = ("--min-age", "0", "--include-root")
NO_SHARED_CONNECTION = "ansible_ssh_args='-o ControlMaster=no'"


def timed(call):
    """Its value, its wall time, and the CPU time of this process and of the children that it waited for."""

    def cpu_s():
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    started_s, cpu_before_s = time.monotonic(), cpu_s()
    return call(), time.monotonic() - started_s, cpu_s() - cpu_before_s


def merge(outputs):
    """All that the controller does with the replies: parse, merge, store, and render both ways."""
    reply = merge_plans(stamp("fleet-plan", new_session_id(time.time())), outputs)
    FleetSessions(1).save(verbs.session_of(reply, HostAccess((), "/")))
    assert reply.summary.kill_recommended == len(outputs) * LEAKS_PER_HOST
    return len(render_json(reply, Shape())) + len(fleet_plan_text(reply, Page()))


def measure():
    fleet = Fleet()
    host = fleet.add("real")
    for _ in range(LEAKS_PER_HOST):
        host.leak()
    fleet.inventory.write_text(fleet.inventory.read_text().replace("[build]", f"{NO_SHARED_CONNECTION}\n[build]"))
    reach = HostAccess((str(fleet.inventory),), "/tmp")

    def ask(pattern):
        return timed(lambda: transport.run_everywhere(reach, pattern, verbs.agent_command(reach, "plan", *FLAGS))[0])

    runs = [ask("real") for _ in range(RUNS)]
    recorded = runs[0][0]["real"]
    print(f"one real host, {LEAKS_PER_HOST} leaks: {statistics.median(run[1] for run in runs):.2f} s")

    # A server that replays the recording leaves the cores to the controller, whose cost is what grows with a fleet.
    (sandbox.HOME / "recorded").write_text(recorded.stdout.strip() + "\n")
    replayer = fleet.add("replay0", pt_script=f"cat {sandbox.HOME}/recorded")
    for number in range(1, REPLAYED_HOSTS):
        fleet.list_host(f"replay{number}", replayer.port)
    _, one_s, one_cpu_s = ask("replay0")
    outputs, all_s, all_cpu_s = ask("replay*")
    merge(outputs)
    print(f"one replaying host: {one_s:.2f} s")
    print(f"{REPLAYED_HOSTS} replaying hosts, {reach.forks} forks: {all_s:.1f} s")
    print(f"each further host: {(all_s - one_s) / (REPLAYED_HOSTS - 1):.3f} s", end=", ")
    print(f"{(all_cpu_s - one_cpu_s) / (REPLAYED_HOSTS - 1):.3f} s of the controller's CPU")

    replies = {f"host{number}": recorded for number in range(HOSTS)}
    merge_s = statistics.median(timed(lambda: merge(replies))[1] for _ in range(RUNS))
    megabytes = HOSTS * len(recorded.stdout) / 2**20
    print(f"merging {HOSTS} recorded replies ({megabytes:.0f} MB): {merge_s:.2f} s (target: under {TARGET_S:g} s)")
    return merge_s < TARGET_S


if __name__ == "__main__":
    sys.exit(0 if sandbox.run(measure, root=True, timeout_s=900) else 1)
