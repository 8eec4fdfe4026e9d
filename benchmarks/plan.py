"""`pt agent plan` beside ps and psutil in a crowded PID namespace: python -m benchmarks.plan"""

import functools
import json
import os
import subprocess
import sys
import uuid
from pathlib import Path
from statistics import median

from benchmarks.measuring import measure
from tests.support import processes, sandbox
from tests.support.cli import PT

RUNS, SAMPLE_S = 15, 0.5
LEAK_EVERY, LEAKS_PER_AGENT, AGE_S = 50, 5, 6 * 3600
# processes -> the most CPU against ps, the most against psutil, and the most memory in MB
TARGETS = {1_000: (3.0, 0.95, 40), 10_000: (1.5, 0.5, 80)}
MOST_INTERPRETER_STARTS, MOST_PLANS_FOR_PS = 6, 2
PSUTIL_SCAN = """
import psutil
columns = ["pid", "ppid", "uids", "status", "create_time", "cpu_times", "memory_info", "terminal", "cmdline"]
for process in psutil.process_iter(columns): print(process.info)
"""
COMMANDS = {
    "pt": [PT, "agent", "plan"],
    "pt ps": [PT, "agent", "ps"],
    "pt pressure": [PT, "agent", "pressure"],
    "ps": ["ps", "-eo", "pid,ppid,uid,stat,etimes,time,rss,tty,args"],
    "psutil": [sys.executable, "-c", PSUTIL_SCAN],
}
POOL = "import concurrent.futures as f; p = f.ProcessPoolExecutor(2); p.submit(abs, 1).result(); print(1); os._exit(0)"
DEAF = "signal.signal(signal.SIGTERM, signal.SIG_IGN); print('ready'); signal.pause()"


def run_agent(name, count, fate):
    session = str(uuid.uuid4())
    markers = {
        "claude": {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session},
        "codex": {"CODEX_THREAD_ID": session},  # with no PID to go by, pt must search every command line
    }
    agent = processes.start([f"./{name}", str(count), fate], stdout=subprocess.PIPE, env=os.environ | markers[name])
    processes.read_line(agent.stdout, timeout_s=300)
    return agent


def stage_crowd(count):
    """A living agent's processes, and what ended agents have left. Returns the number of leaks."""
    for name in ("claude", "codex", "mcp-server-notes"):
        subprocess.run(["gcc", "-O1", "-o", name, Path(__file__).with_name("crowd.c")], check=True)
    leaks = count // LEAK_EVERY
    run_agent("claude", count - leaks, "own")
    for number in range(leaks // LEAKS_PER_AGENT):
        run_agent("codex" if number % 2 else "claude", LEAKS_PER_AGENT, "leak").wait()
    processes.age_everything(AGE_S)
    return leaks


def check_plan(plan, leaks):
    assert plan["summary"]["candidates_found"] == plan["summary"]["kill_recommended"] == leaks
    launchers = {(each["name"], each["state"]) for row in plan["candidates"] if (each := row["started_by"])}
    assert launchers == {("claude", "ended"), ("codex", "ended")}


def medians_of(commands, leaks):
    for command in commands.values():  # warms the kernel's caches and pt's state folder
        measure(command)
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(RUNS)]
    for runs in rounds:
        check_plan(json.loads(runs["pt"].output), leaks)
    return {name: [median(runs[name][column] for runs in rounds) for column in range(3)] for name in commands}


def measure_crowd(count):
    """Then again with a leak whose processes share pipes: pt must read every descriptor to see who else has them."""
    leaks = stage_crowd(count)
    rows = medians_of(COMMANDS, leaks)
    processes.leak(POOL)
    processes.age_everything(AGE_S)
    return rows, medians_of({name: COMMANDS[name] for name in ("pt", "ps")}, leaks + 1)


def interpreter_starts_per_version():
    pairs = [(measure([PT, "--version"]), measure([sys.executable, "-c", "pass"])) for _ in range(RUNS)]
    return median(version.wall_s for version, _ in pairs) / median(bare.wall_s for _, bare in pairs)


def seconds_to_end_50_deaf_families():
    for _ in range(50):
        processes.leak(DEAF)
    run = measure([PT, "agent", "apply", "--recommended", "--yes", "--min-age", "0", "--max-kills", "50"])
    assert json.loads(run.output)["summary"]["successful"] == 50
    return run.wall_s


def main():
    print(f"Medians of {RUNS} runs, as an ordinary user, on {os.cpu_count()} CPUs at load {os.getloadavg()[0]:.1f}")
    misses = 0
    for count, targets in TARGETS.items():
        rows, traced = sandbox.run(functools.partial(measure_crowd, count), timeout_s=900)
        print(f"\n{count:,} processes    CPU s   wall s less the sample   peak MB")
        for name, (wall_s, cpu_s, peak_mb) in rows.items():
            print(f"  {name:14} {cpu_s:8.3f} {wall_s - SAMPLE_S * name.startswith('pt'):14.3f} {peak_mb:19.0f}")
        figures = (rows["pt"][1] / rows["ps"][1], rows["pt"][1] / rows["psutil"][1], rows["pt"][2])
        for label, figure, target in zip(
            ("CPU against ps", "CPU against psutil", "peak MB"), figures, targets, strict=True
        ):
            print(f"  {label}: {figure:.2f} (target {target}: {'met' if figure <= target else 'missed'})")
            misses += figure > target
        _, cpu_s, peak_mb = traced["pt"]
        print(f"  with shared pipes to trace: {cpu_s:.3f} s, {cpu_s / traced['ps'][1]:.2f} times ps, {peak_mb:.0f} MB")
        plans = rows["pt ps"][1] / rows["pt"][1]
        print(f"  pt ps, CPU against a plan: {plans:.2f} (target {MOST_PLANS_FOR_PS} at 10,000)")
        misses += count == 10_000 and plans > MOST_PLANS_FOR_PS
    starts = sandbox.run(interpreter_starts_per_version)
    print(f"\npt --version: {starts:.1f} bare interpreter starts (target {MOST_INTERPRETER_STARTS})")
    ending_s = sandbox.run(seconds_to_end_50_deaf_families)
    print(f"Ending 50 families that ignore TERM, with a grace of 5 s: {ending_s:.1f} s")
    return int(bool(misses) or starts > MOST_INTERPRETER_STARTS)


if __name__ == "__main__":
    sys.exit(main())
