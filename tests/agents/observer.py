"""Asks the installed `pt` about one scene's jobs, and keeps what it said and did."""

from collections import defaultdict

from tests.agents import jobs, labels, recordings
from tests.support import cli, processes, snapshots
from tests.zoo.staging import pids_of


class Observer:
    def __init__(self, scene, agent, *, records):
        self.scene, self.agent, self._records = scene, agent, records
        self.verdicts, self.recordings, self.faults, self.notes = [], [], [], []
        self._seen = defaultdict(dict)
        self._ignored = set()

    def pids(self, job):
        """Those seen earlier count too, since a wrapper that has ended no longer leads to its children."""
        self._seen[job.name].update(dict.fromkeys(job.pids()))
        return list(filter(processes.alive, self._seen[job.name]))

    def ignore(self, pids):
        """Any other `kill` row that holds no job is a fault."""
        self._ignored.update(pids)

    def while_wanted(self, moment, wanted):
        found = self._look(moment, dict.fromkeys(wanted, "wanted"))
        missing = {job.name for job in wanted} - {verdict.sighting.job for verdict in found}
        assert not missing, f"{moment}: {missing} ended before it was judged"

    def once_over(self, started):
        """What the agent ended by itself is no leak, and gets no verdict."""
        found = self._look("over", {job: "detached" if job.is_detached else "leak" for job in started})
        by_name = {job.name: job for job in started}
        return {by_name[verdict.sighting.job]: verdict for verdict in found}

    def _look(self, moment, labelled):
        before = {job: self.pids(job) for job in labelled}
        plan = cli.pt("agent", "plan", "--min-age", "0")
        assert plan.code in (0, 1), plan.stderr
        snapshot = self._records and snapshots.take([pid for pids in before.values() for pid in pids])
        sightings = [
            labels.Sighting(job.name, label, self._launcher_of(job), lasting)
            for job, label in labelled.items()
            if (lasting := [pid for pid in before[job] if processes.alive(pid) and not _is_a_pause(pid)])
        ]
        if snapshot:
            self.recordings.append(recordings.Recording(f"{self.scene}: {moment}", self.agent, snapshot, sightings))
        rows = list(map(_row, plan["candidates"]))
        found = labels.verdicts(sightings, rows)
        self.verdicts += found
        self.faults += [f"{moment}: {verdict}" for verdict in found if verdict.fault]
        of_jobs = self._ignored.union(*before.values())
        for row in rows:
            if row.action == "kill" and not row.pids & of_jobs and not all(map(_is_a_pause, row.pids)):
                self.faults.append(f"{moment}: no job, yet marked kill: {_describe(row.pids)}: {row.rationale}")
        return found

    def _launcher_of(self, job):
        return None if (self.agent, job) == ("codex", jobs.MCP_SERVER) else self.agent

    def expect(self, actor, *, ended, spared):
        for job in ended:
            if left := [pid for pid in self.pids(job) if not _is_a_pause(pid)]:
                self.faults.append(f"{actor} left {job.name}: {_describe(left)}")
            elif job.port in jobs.listening_ports():
                self.faults.append(f"{actor} left port {job.port} taken")
        self.faults += [f"{actor} ended {job.name}" for job in spared if not self.pids(job)]


def _is_a_pause(pid):
    """A polling loop's `sleep` comes and goes between two looks. One that has gone has no command line."""
    return processes.command_line(pid) in ("sleep 2", "")


def _describe(pids):
    return "; ".join(repr(processes.command_line(pid)[:60]) for pid in pids)


def _row(candidate):
    launcher = candidate["started_by"] and candidate["started_by"]["name"]
    return labels.Row(pids_of(candidate), candidate["recommended_action"], launcher, candidate["action_rationale"])
