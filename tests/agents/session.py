"""One session of a real agent in a terminal, and the ways in which it ends."""

import contextlib
import os
import re
import shlex
import signal

from tests.agents import jobs, project
from tests.agents.agents import NODE_MODULES
from tests.agents.mock_model import LAST_WORDS, MockModel
from tests.support import cli, processes, sandbox
from tests.support.tmux import Pane

PATIENCE_S = 90
# What Claude Code offers when it is told to quit while it has tasks.
STOP_TASKS, MOVE_TASKS = "Exit and stop tasks", "Move to background and exit"
POINTER = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"


class Session:
    """Once made, the agent has started every job and is still running."""

    def __init__(self, agent, started, *, headless=False, under_run=False):
        self.agent, self.jobs, self._headless = agent, started, headless
        project.create()
        self._model = MockModel([agent.call(job.command, as_task=job.is_task) for job in started if job.command])
        if headless:
            self._model.may_finish.clear()
        os.environ.update(agent.configure(project.FOLDER, self._model.url, project.MCP_COMMAND))
        os.environ.update(PATH=f"{NODE_MODULES / '.bin'}:{os.environ['PATH']}", SHELL="/bin/bash", **project.VARIABLES)
        (sandbox.HOME / ".profile").write_text(f"PATH={shlex.quote(os.environ['PATH'])}")  # Codex uses a login shell
        os.chdir(project.FOLDER)
        self.pane = Pane(160, 50)
        os.chdir("/")
        self._shell = int(self.pane.tmux("display-message", "-p", "#{pane_pid}"))
        command = agent.headless if headless else agent.interactive
        self.pane.run(shlex.join((cli.PT, "run", "--", *command) if under_run else command))
        self.wait_until(self._model.finished.is_set, "the last tool call")
        if not headless:
            self.wait_for(LAST_WORDS)
        for job in started:
            self.wait_until(job.is_ready, job.name)
        (top,) = processes.children(self._shell)
        self.run_pid = top if under_run else None
        self.pids = self._own_pids(min(processes.children(top)) if under_run else top)

    def _own_pids(self, top):
        """Some agents are a wrapper and a child, both in the terminal's foreground."""
        of_jobs = {pid for job in self.jobs for pid in job.pids()}
        below = [pid for pid in processes.children(top) if pid not in of_jobs and _group(pid) == _group(top)]
        return [top, *below]

    def wait_until(self, condition, what):
        try:
            return processes.wait_until(condition, what, PATIENCE_S)
        except AssertionError as failure:
            table = "\n".join(f"{pid} {line[:200]}" for pid, line in jobs.command_lines().items())
            raise AssertionError(f"{failure}\n{self._screen()}\n{table}") from None

    def wait_for(self, text):
        return self.wait_until(lambda: text in (screen := self.pane.screen()) and screen, repr(text))

    def _screen(self):
        return self.pane.screen() if processes.alive(self._shell) else ""

    def _is_over(self):
        return not any(map(processes.state, self.pids))  # reaped: until then its other threads may run

    def _ask_to_quit(self):
        self.pane.tmux("send-keys", "-l", self.agent.quit_command)
        self.wait_for(self.agent.quit_command)
        self.pane.press("Enter")
        if self.agent.name == "gemini":  # it takes an Enter right after text as part of a paste
            try:
                processes.wait_until(self._is_over, "the agent to end", PATIENCE_S / 6)
            except AssertionError:
                self.pane.press("Enter")

    def _wait_for_the_end(self):
        self.wait_until(self._is_over, "the agent to end")

    def exit(self, choice=STOP_TASKS):
        if self._headless:
            self._model.may_finish.set()
        else:
            self._ask_to_quit()
            if self.agent.name == "claude" and any(job.is_task for job in self.jobs):
                self.wait_for(choice)
                self.pane.press(*["Down"] * (choice == MOVE_TASKS))
                self.wait_until(lambda: re.search(rf"{POINTER} \d\. {choice}", self.pane.screen()), choice)
                self.pane.press("Enter")
        self._wait_for_the_end()

    def sigkill(self):
        for pid in reversed(self.pids):
            with contextlib.suppress(ProcessLookupError):  # a wrapper follows its child
                os.kill(pid, signal.SIGKILL)
        self._wait_for_the_end()

    def close_terminal(self):
        self.pane.tmux("kill-server")
        self._wait_for_the_end()


def _group(pid):
    return (processes.stat_fields(pid) or [None] * 3)[2]


ENDINGS = {"exit": Session.exit, "SIGKILL": Session.sigkill, "closed terminal": Session.close_terminal}
