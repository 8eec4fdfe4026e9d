"""`pt fleet apply`: one host first, and the rest only once that host has verified."""

from msgspec import Struct

from process_triage.context import stamp
from process_triage.fleet import allowance, transport
from process_triage.fleet.answers import Answer, read_answer
from process_triage.fleet.verbs import agent_command, count_hosts, trouble_on, verify_on
from process_triage.model.errors import ErrorCode, ExitCode, Problem, bad_argument, problem
from process_triage.model.fleet import Canary, FleetApplied, FleetApplySummary, FleetSession, HostAccess, HostApplied
from process_triage.model.outcomes import SETTLE_S, Applied
from process_triage.model.units import count_of
from process_triage.store.fleet_sessions import FleetSessions


class RolloutRequest(Struct, frozen=True):
    access: HostAccess
    default_max_kills: int
    max_kills: int | None = None  # None: the last one given for this session, else the default
    canary: str | None = None
    settle_s: float = SETTLE_S
    dry_run: bool = False


def apply(sessions: FleetSessions, session_id: str, request: RolloutRequest) -> FleetApplied:
    """Calling it is the consent."""
    with sessions.sole_apply(session_id):
        return _Rollout(sessions, sessions.load(session_id), request).run()


class _Rollout:
    def __init__(self, sessions: FleetSessions, session: FleetSession, request: RolloutRequest) -> None:
        self._sessions, self._session, self._request = sessions, session, request
        if request.max_kills is not None:
            session.max_kills = request.max_kills
        self._max_kills = request.default_max_kills if session.max_kills is None else session.max_kills
        self._answers: dict[str, Answer[Applied]] = {}
        self._depths: dict[str, int] = {}
        self._counted_before = allowance.counted(session)

    def run(self) -> FleetApplied:
        chosen, hosts = self._request.canary, self._session.hosts
        if chosen is not None and not (chosen in hosts and hosts[chosen].kills):
            raise bad_argument(f"The plan has no kill on {chosen!r}.", "Give --canary a host that has one.")
        self._save()
        halt = None if self._request.dry_run else self._prove_canary()
        # What one host's gates refuse is given back, and may pay for a host that had to wait.
        while halt is None and (depths := self._share_out()):
            self._send(depths)
        return self._reply(halt)

    def _save(self) -> None:
        if not self._request.dry_run:
            self._sessions.save(self._session)

    def _share_out(self, *first: str) -> dict[str, int]:
        waiting = (name for name in dict.fromkeys((*first, *self._session.hosts)) if name not in self._answers)
        return allowance.share_out(self._session, waiting, self._max_kills)

    def _send(self, depths: dict[str, int]) -> None:
        hosts, access = self._session.hosts, self._request.access
        fresh = {name: allowance.reserve(hosts[name], depth) for name, depth in depths.items()}
        self._save()  # before anything is sent: a run that dies here has still paid
        consent = "--dry-run" if self._request.dry_run else "--yes"
        commands = {
            name: agent_command(
                access, "apply", f"--session={hosts[name].session_id}", "--recommended", f"--limit={depth}", consent
            )
            for name, depth in depths.items()
        }
        for name, output in transport.run_on(access, commands).items():
            answer = self._answers[name] = read_answer(output, Applied)
            if not (self._request.dry_run and answer.reply and answer.reply.actions):
                allowance.settle(hosts[name], fresh[name], answer)
        self._depths |= depths
        self._save()

    def _prove_canary(self) -> Problem | None:
        """Why the rest must wait, if they must. An earlier run's canary stays the canary until it verifies."""
        session = self._session
        if session.canary and session.canary.verified:
            return None
        host = self._request.canary or (session.canary and session.canary.host) or next(iter(self._share_out()), None)
        while host:
            session.canary = Canary(host, verified=False)
            if depth := self._share_out(host).get(host):
                self._send({host: depth})
            answer = self._answers.get(host)
            error = answer.error or _error_of(answer) if answer and answer.status != "unreachable" else None
            if error and error.exit_code != ExitCode.ERR_BLOCKED:
                return _halt(host, error.message)
            if any(kill.fate in allowance.COUNTED for kill in session.hosts[host].kills):
                return self._verify_canary(host)
            if error:
                return _halt(host, error.message, error.code)
            # Nothing was signalled there: it could not be reached, or its leaks had ended. That proves nothing.
            session.canary = None
            self._save()
            host = next(iter(self._share_out()), None)
        return None

    def _verify_canary(self, host: str) -> Problem | None:
        answer = verify_on(self._session, self._request.access, [host], self._request.settle_s)[host]
        if answer.reply is None:
            return _halt(host, answer.error.message if answer.error else "It gave no answer.")
        outcomes = sorted({each.outcome for each in answer.reply.action_outcomes})
        if answer.reply.verification.overall_status != "success" or not outcomes:
            return _halt(host, f"Its outcomes were: {', '.join(outcomes) or 'none'}.")
        self._session.canary = Canary(host, verified=True)
        self._save()
        return None

    def _host_reply(self, name: str) -> HostApplied:
        record, answer = self._session.hosts[name], self._answers.get(name)
        held_back = sum(kill.fate == "pending" for kill in record.kills[self._depths.get(name, 0) :])
        if answer is None:
            return HostApplied(name, record.status, None, record.error, held_back)
        return HostApplied(name, answer.status, answer.reply, answer.error, held_back)

    def _reply(self, halt: Problem | None) -> FleetApplied:
        session, dry_run = self._session, self._request.dry_run
        hosts = tuple(map(self._host_reply, session.hosts))
        summaries = [host.apply.summary for host in hosts if host.apply]
        summary = FleetApplySummary(
            **count_hosts(hosts),
            successful=sum(each.successful for each in summaries),
            skipped=sum(each.skipped for each in summaries),
            failed=sum(each.failed for each in summaries),
            held_back=sum(host.held_back for host in hosts),
            memory_freed_mb=round(sum(each.memory_freed_mb for each in summaries), 1),
            max_kills=self._max_kills,
            kills_counted=self._counted_before if dry_run else allowance.counted(session),
        )
        return FleetApplied(
            **stamp("fleet-apply", session.session_id),
            dry_run=dry_run,
            canary=session.canary,
            summary=summary,
            hosts=hosts,
            error=halt or self._trouble(summary),
        )

    def _trouble(self, summary: FleetApplySummary) -> Problem | None:
        errors = {name: error for name, answer in self._answers.items() if (error := answer.error or _error_of(answer))}
        if failed := [name for name, error in errors.items() if error.exit_code != ExitCode.ERR_BLOCKED]:
            return trouble_on(failed, "Apply failed", "See each host's error, then run the same command again.")
        if summary.held_back:
            message = f"The fleet-wide limit of {self._max_kills} held back {count_of(summary.held_back, 'kill')}."
            return problem(ErrorCode.GATE_FAILED, message, "Run it again with a higher --max-kills.")
        if errors:
            return trouble_on(
                list(errors), "A safety check refused a kill", "See each host's results.", ErrorCode.GATE_FAILED
            )
        return None


def _error_of(answer: Answer[Applied]) -> Problem | None:
    return answer.reply.error if answer.reply else None


def _halt(host: str, reason: str, code: ErrorCode | None = None) -> Problem:
    return problem(
        code or ErrorCode.ACTION_FAILED,
        f"The trial on the first host, {host}, did not succeed, so the other hosts were left alone. {reason}",
        "Look at that host and run this again, or choose another with --canary HOST.",
        hosts=[host],
    )
