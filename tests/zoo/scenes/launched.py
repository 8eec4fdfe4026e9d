"""What stand-ins for agents, CI jobs and test runs leave behind. `make test-agents` stages the real agents."""

import json
import os
import pty
import shlex
import sys

from tests.support import processes, sandbox
from tests.support.cli import PT
from tests.zoo.registry import clear_leak, doubtful_leak, healthy, wanted
from tests.zoo.scenes.pipes import POLL
from tests.zoo.scenes.servers import SERVE, vite_command
from tests.zoo.stage import DEAD_SOCKET, NULL, asleep

REVIEW = {"recommended_action": "review"}


def started_by(name, state="ended"):
    return {"started_by.name": name, "started_by.state": state}


class Claude:
    """A process of that name, and what it leaves on its children."""

    def __init__(self, s):
        self.stage, self.session = s, f"session-{s.port}"
        self.pid = s.owned(s.python("rest()", name="claude"))
        marks = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": self.session}
        self.for_servers = {**os.environ, **marks, "CLAUDE_CODE_MESSAGING_SOCKET": f"/tmp/{self.pid}.sock"}
        self.for_commands = {**self.for_servers, "CLAUDE_PID": str(self.pid)}

    def task(self, command, **options):
        output = self.stage.write(f"claude-{os.getuid()}/app/{self.session}/tasks/b1.output", "")
        return self.stage.daemon(command, output, stdin=NULL, env=self.for_commands, **options)

    def background(self, command, **options):
        return self.stage.left(command, "job.log", stdin=NULL, env=self.for_commands, **options)

    def dies_leaving(self, job):
        self.stage.kill(self.pid)
        return job


def by_shell(line):
    """Has bash start a job, so that the job's environment shows `nohup` or `setsid` as it would."""
    return f"{line} > job.log 2>&1 &"


@clear_leak("agent's task", expect=started_by("claude"))
def dead_agents_polling_loop(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.task(POLL, until="sleep"))


@healthy("agent's task")
def task_of_a_living_agent(s):
    return Claude(s).task(POLL, until="sleep")


@wanted("agent's task")
def task_that_was_moved_to_the_background(s):
    agent = Claude(s)
    s.write(sandbox.HOME / f".claude/jobs/{s.port}/state.json", json.dumps({"movedFromSessionId": agent.session}))
    return agent.dies_leaving(agent.task(POLL, until="sleep"))


@wanted("agent's task")
def task_whose_agents_record_of_jobs_is_broken(s):
    os.environ["CLAUDE_CONFIG_DIR"] = str(s.folder)
    s.write("jobs/1/state.json", '{"movedFromSess')
    return dead_agents_polling_loop(s)


@healthy("agent's task")
def task_whose_session_was_resumed(s):
    task, resumed = dead_agents_polling_loop(s), Claude(s)
    record = {"pid": resumed.pid, "procStart": processes.stat_fields(resumed.pid)[19], "sessionId": resumed.session}
    s.write(sandbox.HOME / f".claude/sessions/{resumed.pid}.json", json.dumps(record))
    return task


def logged_steps(s):
    log = s.folder / "backfill.log"
    return log.read_text().count("step") if log.exists() else 0


@wanted("agent's task")
def dead_agents_task_that_logs_its_progress(s):
    agent = Claude(s)
    job = shlex.join(s.python("while True: print('step', flush=True); time.sleep(0.05)"))
    return agent.dies_leaving(agent.task(f"{job} > backfill.log 2>&1; exit", until=lambda _: logged_steps(s) > 50))


@wanted("agent's task")
def worker_that_forked_away_from_a_task(s):
    agent = Claude(s)
    s.wait_for_exit(agent.task(s.python("if os.fork(): os._exit(0)\nos.setsid(); rest()")))
    return agent.dies_leaving(s.strays())


@wanted("agent's task")
def task_whose_agent_has_another_name(s):
    agent = Claude(s)
    renamed = str(s.owned(s.python("rest()", name="assistant")))
    agent.for_commands |= {"CLAUDE_PID": renamed, "CLAUDE_CODE_MESSAGING_SOCKET": f"/tmp/{renamed}.sock"}
    return agent.dies_leaving(agent.task(POLL, until="sleep"))


@wanted("agent's task")
def task_of_a_dead_agent_under_a_living_one(s):
    outer = s.owned(s.python("rest()", name="opencode"))
    os.environ.update(OPENCODE="1", OPENCODE_PID=str(outer))
    return dead_agents_polling_loop(s)


@wanted("agent's task")
def dead_agents_task_that_writes_a_result(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.task(s.python("out = open('rows.csv', 'w'); rest()")))


@wanted("agent's task", burns_cpu=True)
def dead_agents_task_that_computes(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.task(s.python("ready(); sum(range(10**13))")))


@doubtful_leak("agent's task", expect=REVIEW | started_by("claude"))
def unknown_program_that_a_dead_agent_put_in_the_background(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.background(s.python("rest()")))


@clear_leak("agent's task", expect=started_by("claude"))
def dead_agents_stdio_server_of_no_known_name(s):
    agent = Claude(s)
    code = "subprocess.Popen(sys.argv[1:]); os._exit(0)"
    launcher = [*s.python(code), *s.python("rest()")]
    s.wait_for_exit(s.left_in_session(launcher, DEAD_SOCKET, env=agent.for_servers, process_group=0))
    return agent.dies_leaving(s.strays())


@wanted("agent's task")
def job_that_a_dead_agents_command_spawned_on_pipes(s):
    agent = Claude(s)
    return agent.dies_leaving(s.left(s.python("rest()"), DEAD_SOCKET, env=agent.for_commands))


@clear_leak("agent's tool", needs=("vite",), expect=started_by("claude"))
def dead_agents_vite(s):
    agent = Claude(s)
    server = agent.background(vite_command(s), until=s.listening)
    s.settle(server)
    return agent.dies_leaving(server)


@clear_leak("agent's tool", expect=started_by("claude"))
def dead_agents_dev_server(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.background(s.dev_server(SERVE)))


@wanted("agent's tool")
def dead_agents_dev_server_with_a_client(s):
    server = dead_agents_dev_server(s)
    s.connect()
    return server


@wanted("agent's tool", needs=("vite", "curl"))
def dead_agents_vite_that_is_polled(s):
    server = dead_agents_vite(s)
    poll = f"curl -s http://127.0.0.1:{s.port}/"
    s.owned(f"{poll}; {poll}; touch $READY; while sleep 5; do {poll}; done", NULL)
    return server


def detached_by(s, agent, command):
    s.run(
        "setsid", "-w", "bash", "-c", by_shell(f"{command} {shlex.join(s.dev_server(SERVE))}"), env=agent.for_commands
    )
    s.wait(None)
    return s.strays()


@doubtful_leak("agent's tool", expect=REVIEW | started_by("claude"))
def dead_agents_dev_server_under_nohup(s):
    agent = Claude(s)
    return agent.dies_leaving(detached_by(s, agent, "nohup"))


@wanted("agent's tool", needs=("vite", "make"))
def dead_agents_vite_that_a_makefile_detached(s):
    agent = Claude(s)
    s.write("Makefile", f"up:\n\t{by_shell('nohup ' + shlex.join(vite_command(s)))}\n")
    s.run("setsid", "-w", "bash", "-c", "make up", env=agent.for_commands)
    s.wait(None, s.listening)
    s.settle(*s.strays())
    return agent.dies_leaving(s.strays())


@wanted("agent's tool", needs=("node",))
def dead_agents_uploader_with_a_flag_like_a_watchers(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.background([*s.node("rest()"), "--watch-dir=inbox"]))


@healthy("agent's tool")
def living_agents_dev_server_under_setsid(s):
    return detached_by(s, Claude(s), "setsid")


@wanted("agent's tool")
def dead_agents_script_with_a_dev_server_and_more_to_do(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.background(f"{shlex.join(s.dev_server(SERVE))} & sleep 600; touch backup"))


@wanted("agent's tool", needs=("tmux",))
def persons_dev_server_from_a_tmux_that_a_dead_agent_opened(s):
    agent = Claude(s)
    s.run("tmux", "-S", "socket", "new-session", "-d", "bash --norc", env=agent.for_commands)
    multiplexer = agent.dies_leaving(int(s.run("tmux", "-S", "socket", "display-message", "-p", "#{pid}")))
    s.run("tmux", "-S", "socket", "send-keys", f"({by_shell(shlex.join(s.dev_server(SERVE)))})", "Enter")
    s.wait(None)
    return processes.wait_until(lambda: [pid for pid in s.strays() if pid != multiplexer])


def marked_server(s, **marks):
    return s.left(s.dev_server(SERVE), "job.log", stdin=NULL, env={**os.environ, **marks})


@doubtful_leak("agent's tool", expect=REVIEW | started_by("amp", "unknown"))
def dev_server_of_an_agent_whose_end_cannot_be_known(s):
    return marked_server(s, AI_AGENT="amp")


@doubtful_leak("agent's tool", expect=REVIEW | started_by("amp", "unknown"))
def silent_task_of_an_agent_whose_end_cannot_be_known(s):
    return s.daemon(s.python("rest()"), env={**os.environ, "AI_AGENT": "amp"})


@clear_leak("no PID", expect=started_by("gemini"))
def dev_server_older_than_every_agent_of_its_kind(s):
    server = marked_server(s, GEMINI_CLI="1")
    s.settle(server)  # start times count in ticks
    s.owned(s.python("rest()", name="gemini"))
    return server


@healthy("no PID", alone=True)
def dev_server_younger_than_a_living_agent_of_its_kind(s):
    s.owned(s.python("rest()", name="gemini"))
    return marked_server(s, GEMINI_CLI="1")


@wanted("no PID", alone=True)
def dev_server_whose_owner_keeps_an_agents_path_in_a_variable(s):
    return marked_server(s, GEMINI_CLI="/usr/local/bin/gemini", OPENCODE="/src/opencode")


@wanted("agent's tool")
def job_in_a_folder_named_like_a_test_runner(s):
    agent = Claude(s)
    return agent.dies_leaving(agent.background(s.python("rest()", name="karma/main.py")))


def gemini_tasks(s, *commands):
    """Each runs on a terminal of its own, and inherits the master sides of the earlier ones."""
    masters, tasks = [], []
    for command in commands:
        master, slave = pty.openpty()
        wrapped = f"shopt -u promptvars nullglob\n(\n trap : EXIT\n{command}\n)\n__code=$?; exit $__code"
        options = {"pass_fds": masters, "env": {**os.environ, "GEMINI_CLI": "1"}}
        tasks.append(s.left(["setsid", "--ctty", "bash", "-c", wrapped], os.ttyname(slave), **options))
        masters = [*masters, master]
    for master in masters[:-1]:
        os.close(master)
    return tasks


@clear_leak("no PID", alone=True, rows=2, expect=started_by("gemini"))
def dead_agents_tasks_that_hold_each_others_terminals_open(s):
    return gemini_tasks(s, shlex.join(s.dev_server(SERVE)), shlex.join(s.python("rest()")))


@wanted("no PID", alone=True)
def dead_agents_task_that_holds_a_used_servers_terminal_open(s):
    tasks = dead_agents_tasks_that_hold_each_others_terminals_open(s)
    s.connect()
    return tasks


def github_step(s, command, tracking_id=None, **options):
    s.owned(s.python("rest()", name="Runner.Listener"))
    marks = {"GITHUB_RUN_ID": "7", "RUNNER_TRACKING_ID": f"github_{s.port}" if tracking_id is None else tracking_id}
    return s.left(command, stdin=NULL, env={**os.environ, **marks}, **options)


@clear_leak("CI job", expect=started_by("github-actions"))
def leftover_of_an_ended_ci_job(s):
    return github_step(s, s.python("rest()"))


@wanted("CI job")
def server_that_its_ci_job_asked_to_keep(s):
    return github_step(s, s.dev_server(SERVE), tracking_id="")


@healthy("CI job", alone=True, needs=("vite", "chromium"))
def servers_that_one_ci_step_started_for_the_next(s):
    s.owned(s.python("rest()", name="Runner.Worker"))
    s.write("flask", "import http.server, os; http.server.HTTPServer(('127.0.0.1', 0), None).serve_forever()")
    browser = (
        f"chromium --headless --no-sandbox --disable-gpu --remote-debugging-port={s.port + 1000} --user-data-dir=p"
    )
    github_step(s, browser, until=b"DevTools listening")
    github_step(s, ["nohup", sys.executable, "flask", "run"], until=os.path.basename(sys.executable))
    github_step(s, vite_command(s), until=b"ready in")
    s.settle(*s.strays())
    return s.strays()


@wanted("CI job")
def dev_server_of_a_ci_job_whose_end_cannot_be_known(s):
    return marked_server(s, CI_JOB_ID="7")


def server_of_a_test(s):
    marks = {"PYTEST_CURRENT_TEST": "test_api.py::test_login (setup)"}
    return s.left(s.python(SERVE), f"../{s.port}.log", stdin=NULL, env={**os.environ, **marks})


@clear_leak("test run", alone=True, expect=started_by("pytest"))
def ended_tests_server_in_a_removed_folder(s):
    server = server_of_a_test(s)
    s.remove_folder()
    return server


@doubtful_leak("test run", alone=True, expect=REVIEW | started_by("pytest"))
def ended_tests_server_whose_folder_is_kept(s):
    return server_of_a_test(s)


@healthy("test run", alone=True)
def living_tests_server_in_a_removed_folder(s):
    s.owned(s.python("rest()", name="pytest"))
    return ended_tests_server_in_a_removed_folder(s)


@wanted("test run", alone=True)
def server_of_tests_that_a_living_script_runs(s):
    line = f"PYTEST_CURRENT_TEST=test_a {by_shell(shlex.join(s.dev_server(SERVE)))}"
    s.owned(s.python(f"os.system({line!r}); time.sleep(600)"), NULL, process_group=0)
    return processes.wait_until(s.strays)


@wanted("test run", alone=True)
def dev_server_whose_script_pins_a_pytest_version(s):
    return marked_server(s, PYTEST_VERSION="8.3.3")


def under_a_run(s, command, *flags, has_ended=True):
    """`pt run` is killed, and its command ends afterwards."""
    script = f"setsid nohup {shlex.join(command)} >job.log 2>&1 & echo $! >job.pid; exec sleep 600"
    run = s.owned([PT, "run", *flags, "--", "sh", "-c", script], NULL)
    owner = processes.wait_until(lambda: asleep(run, "sleep"), "the command to rest")
    if has_ended:
        s.kill(run)
        s.kill(owner)
    return int((s.folder / "job.pid").read_text())


@clear_leak("run", expect=started_by("pt-run"))
def detached_server_of_an_ended_run(s):
    return under_a_run(s, s.python("out = open('rows', 'w'); " + SERVE))


@healthy("run")
def detached_server_of_a_living_run(s):
    return under_a_run(s, s.python(SERVE), has_ended=False)


@wanted("run")
def server_of_an_ended_run_with_a_client(s):
    server = under_a_run(s, s.python(SERVE))
    s.connect()
    return server


@wanted("run")
def server_of_an_ended_run_that_only_reports(s):
    return under_a_run(s, s.python(SERVE), "--report-only")


@wanted("run")
def editor_that_an_ended_run_opened(s):
    return under_a_run(s, s.python("rest()", name="gvim"))
