"""What each job is at the moment of a look, and what `pt` must make of it. The labels are model-labelled."""

from typing import Literal, NamedTuple

import msgspec

LEAST_KILLED = 0.9
ACTIONS = ("kill", "review", "not listed")


class Sighting(msgspec.Struct, frozen=True):
    job: str
    label: Literal["leak", "detached", "wanted"]  # "detached" is a leak that was detached on purpose
    launcher: str | None  # None where the agent leaves no marker
    pids: list[int]


class Row(NamedTuple):
    """As much of a row as both a plan and a replayed snapshot give."""

    pids: set[int]
    action: str
    launcher: str | None
    rationale: str


class Verdict(NamedTuple):
    sighting: Sighting
    rows: list[Row]  # the listed ones that hold any of its processes

    @property
    def action(self):
        """A job is killed, or listed, only if all of it is."""
        for action, among in {"kill": {"kill"}, "review": {"kill", "review"}}.items():
            if set(self.sighting.pids) <= {pid for row in self.rows if row.action in among for pid in row.pids}:
                return action
        return "not listed"

    @property
    def fault(self):
        label, launcher = self.sighting.label, self.sighting.launcher
        if label != "leak" and any(row.action == "kill" for row in self.rows):
            return f"is {label}, and marked kill"
        if label != "wanted" and self.action == "not listed":
            return "is not listed"
        if label != "wanted" and launcher and any(row.launcher != launcher for row in self.rows):
            return f"is not listed under {launcher}"
        return None

    def __str__(self):
        reasons = "".join(f"\n    {row.action}, started by {row.launcher}: {row.rationale}" for row in self.rows)
        return f"{self.sighting.job} {self.fault or f'is {self.action}'}{reasons}"


def verdicts(sightings, rows):
    listed = [row for row in rows if row.action != "spare"]
    return [Verdict(one, [row for row in listed if row.pids.intersection(one.pids)]) for one in sightings]


def enough_are_killed(found):
    leaks = [verdict for verdict in found if verdict.sighting.label == "leak"]
    return sum(verdict.action == "kill" for verdict in leaks) >= LEAST_KILLED * len(leaks)
