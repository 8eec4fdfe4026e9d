"""One judged family, as plans show it."""

from typing import Literal

from msgspec import Struct

from process_triage.model.containers import Container
from process_triage.model.settings import Action, Classification, LauncherKind, Level
from process_triage.options import Recommendation, Risk

Relationship = Literal["child", "descendant", "sibling"]
LauncherState = Literal["running", "ended", "unknown"]
SupervisorType = Literal["systemd", "supervisord", "runit", "pm2", "docker", "podman", "kubernetes"]


class Posterior(Struct, frozen=True):
    useful: float
    useful_bad: float
    abandoned: float
    zombie: float


class Fact(Struct, frozen=True):
    """One thing that was weighed, in a plain clause."""

    name: str
    detail: str


class Evidence(Struct, frozen=True):
    age_minutes: float
    idle_minutes: float | None
    cwd: str | None
    ports: tuple[int, ...]
    cwd_deleted: bool
    state: str
    owner: Literal["gone", "present"] | None
    grounds: tuple[Fact, ...]  # for a kill
    vetoes: tuple[Fact, ...]  # against one
    observations: tuple[Fact, ...]
    factors: dict[str, str]  # what the posterior was computed from
    ports_are_private: bool = False  # they are in a network of its own, and not this host's

    @property
    def host_ports(self) -> tuple[int, ...]:
        return () if self.ports_are_private else self.ports


class Dependent(Struct, frozen=True):
    pid: int
    relationship: Relationship
    cmd_short: str


class BlastRadius(Struct, frozen=True):
    memory_mb: float | None
    cpu_pct: float
    child_count: int
    connection_count: int | None
    open_files: int | None
    dependent_processes: tuple[Dependent, ...]
    risk_level: Risk
    summary: str

    @property
    def process_count(self) -> int:
        return self.child_count + 1


class Reversibility(Struct, frozen=True):
    reversible: bool
    recovery_options: tuple[str, ...]
    data_at_risk: bool


class Supervisor(Struct, frozen=True):
    detected: bool
    type: SupervisorType | None
    recommended_action: Literal["stop", "kill"]
    supervisor_command: str | None


class StartedBy(Struct, frozen=True):
    """The launcher of a family: a coding agent's session, a CI job, a test run or `pt run`."""

    name: str
    kind: LauncherKind
    id: str | None  # of the session, job or test
    pid: int | None
    state: LauncherState
    evidence: str


class UncertaintyDriver(Struct, frozen=True):
    factor: str
    impact: Level
    note: str


class Uncertainty(Struct, frozen=True):
    confidence_level: float
    uncertainty_drivers: tuple[UncertaintyDriver, ...]
    decision_robustness: Level


class EvidenceTerm(Struct, frozen=True):
    evidence: str
    log_likelihood: Posterior


class Decision(Struct, frozen=True):
    expected_loss: dict[Recommendation, float]
    allowed: tuple[Recommendation, ...]  # by the hard rules
    action: Recommendation


class Derivation(Struct, frozen=True):
    """The posterior is the prior times exp(the sum of the terms), normalised."""

    prior: Posterior
    terms: tuple[EvidenceTerm, ...]
    loss_table: dict[Recommendation, Posterior]
    decision: Decision


class Member(Struct, frozen=True):
    """One process of a family, with the identity that the gates hold it to."""

    pid: int
    start_id: str
    ppid: int
    uid: int | None
    exe: str | None
    comm: str
    cmd_short: str
    names: tuple[str, ...]  # what patterns match
    cwd: str | None = None  # as pt would name it; null for a folder that exists only in its container
    memory_mb: float | None = None
    may_exec: bool = False  # caught between fork and exec


class Candidate(Struct, frozen=True):
    pid: int
    start_id: str
    uid: int | None
    ppid: int
    cmd_short: str
    cmd_full: str
    classification: Classification
    posterior: Posterior
    confidence: Level
    evidence: Evidence
    blast_radius: BlastRadius
    reversibility: Reversibility
    supervisor: Supervisor
    uncertainty: Uncertainty
    signature: str | None
    protected: str | None
    recommended_action: Recommendation
    recommendation: Recommendation
    suggested_action: Action | None
    action_rationale: str
    reason: str  # the rationale in a few words, for a table
    started_by: StartedBy | None = None
    container: Container | None = None
    run_id: str | None = None  # of the `pt run` that it was started under
    is_mine: bool = False  # under --mine: the agent that called pt started it, or may have
    members: tuple[Member, ...] = ()  # the top first; shown with --verbose
    ancestor_names: tuple[str, ...] = ()  # shown with --verbose
    derivation: Derivation | None = None  # shown with --galaxy-brain

    @property
    def offered_action(self) -> Action:
        """What a command or dialog proposes for it."""
        return self.suggested_action or "kill"


class Target(Struct, frozen=True):
    pid: int
    start_id: str
    cmd_short: str
    container: Container | None = None


def target_of(candidate: Candidate) -> Target:
    return Target(candidate.pid, candidate.start_id, candidate.cmd_short, candidate.container)
