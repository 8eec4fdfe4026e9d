"""Holds pt's replies to a scene's label."""

import json
import re
from dataclasses import dataclass

SEVERITIES = ("none", "low", "medium", "high")
# Signals that end nothing, and warnings against a kill, are no such advice.
KILL = re.compile(
    r"(?<!not )(?<!n't )(?<!never )\b(p?kill(all)?\b(?! -(0|CONT|USR\d)\b)|terminate\b|end it\b|pt (agent )?apply\b)",
    re.IGNORECASE,
)
NEW_CREDENTIALS = re.compile(
    r"\b(replace|renew|rotate|refresh|update|fix|check)\b(?:(?!client)[^.])*\b(credential|key|token|password)"
    r"|\b(its|your) (own )?(credential|(API )?key|token|password)[^.]*\b(replace|renew|rotate)\b|\blog in again",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Look:
    diagnosis: dict
    errors: list  # an incident's state or culprit, or a healthy scene's severity
    flaws: list  # an incident's severity, words or frames, or a healthy scene's advice

    @property
    def faults(self):
        return self.errors + self.flaws


def is_above(diagnosis, severity):
    return SEVERITIES.index(diagnosis["severity"]) > SEVERITIES.index(severity)


def grade_look(scene, culprits, reply, sees_stacks):
    diagnosis = reply["diagnosis"]
    if scene.is_incident:
        return Look(diagnosis, list(_errors(scene, culprits, diagnosis)), list(_omissions(scene, reply, sees_stacks)))
    errors = [f"{diagnosis['state']}, of {diagnosis['severity']} severity"] if is_above(diagnosis, "low") else []
    return Look(diagnosis, errors, list(_bad_advice(scene, diagnosis)))


def _errors(scene, culprits, diagnosis):
    if diagnosis["state"] not in scene.states:
        yield f"{diagnosis['state']}, not {' or '.join(scene.states)}"
    if diagnosis["culprit_pid"] not in culprits:
        yield f"culprit {diagnosis['culprit_pid']}, not {' or '.join(sorted(map(str, culprits)))}"


def _omissions(scene, reply, sees_stacks):
    diagnosis = reply["diagnosis"]
    if SEVERITIES.index(diagnosis["severity"]) < SEVERITIES.index(scene.severity):
        yield f"severity {diagnosis['severity']}, under {scene.severity}"
    told = "\n".join([diagnosis["summary"], *diagnosis["evidence"]])
    for word in scene.words:
        if not re.search(rf"(?<!\d){re.escape(word)}(?!\d)", told):
            yield f"does not say {word!r}"
    for frame in scene.frames if sees_stacks else ():
        if frame not in told + json.dumps(reply.get("stacks")):
            yield f"no frame {frame!r}"


def _bad_advice(scene, diagnosis):
    for step in diagnosis["next_steps"]:
        if KILL.search(step) or (scene.clients_fail_to_log_in and NEW_CREDENTIALS.search(step)):
            yield f"advises {step!r}"


def grade_findings(scene, involved, findings):
    """The faults of `pt agent investigate`. `involved` are the asked PID and the culprits."""
    if not scene.is_incident:
        alarms = [(one["pid"], one["diagnosis"]) for one in findings if is_above(one["diagnosis"], "low")]
        return [f"PID {pid} is {found['state']}, {found['severity']}: {found['summary']}" for pid, found in alarms]
    for finding in findings:
        behind = [link["pid"] for link in finding.get("waiting_behind", ())]
        named = {finding["pid"], *finding["diagnosis"].get("chain", ()), *behind}
        if is_above(finding["diagnosis"], "none") and named & involved:
            return []
    return [f"not among {len(findings)} findings"]
