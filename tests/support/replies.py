"""Made-up replies, for testing what renders them."""

from msgspec.structs import replace

from process_triage.judge.plans import planned_actions
from process_triage.model import candidate as model
from process_triage.model.replies import Plan, Recommended, Summary, make_stamp
from process_triage.options import Selection

SESSION_ID = "pt-20260301-091500-ab12"


def make_candidate(pid=4242, *, name="node server.js", cwd="/home/ann/shop", ports=(), reason="cut off", action="kill"):
    start_id, odds = f"0b7e6a52-6d0e-4f0b-9c55-3f1f4f1c2a90:1000:{pid}", model.Posterior(0.004, 0.001, 0.995, 0.0)
    ground = model.Fact("cut_off", "nobody is left on its stdin or stdout")
    return model.Candidate(
        pid=pid,
        start_id=start_id,
        uid=1000,
        ppid=1,
        cmd_short=name,
        cmd_full=f"{name} --watch",
        classification="abandoned",
        posterior=odds,
        confidence="high",
        evidence=model.Evidence(200.0, 190.0, cwd, ports, False, "S", "gone", (ground,), (), (), {"owner": "gone"}),
        blast_radius=model.BlastRadius(312.0, 0.0, 1, 0, 0, (model.Dependent(pid + 1, "child", name),), "low", "small"),
        reversibility=model.Reversibility(True, ("Run it again.",), False),
        supervisor=model.Supervisor(False, None, "kill", None),
        uncertainty=model.Uncertainty(0.995, (), "high"),
        signature=None,
        protected=None,
        recommended_action=action,
        recommendation=action,
        suggested_action=None,
        action_rationale=f"{name} is {reason}.",
        reason=reason,
        members=(model.Member(pid, start_id, 1, 1000, "/usr/bin/node", "node", name, (name,)),),
        derivation=model.Derivation(odds, (), {"kill": odds}, model.Decision({"kill": 0.4}, ("kill",), "kill")),
    )


def started_by(candidate, name="claude", state="ended", launcher_id="5f0c-77ab"):
    launcher = model.StartedBy(name, "agent", launcher_id, 4100, state, "its marker names PID 4100")
    return replace(candidate, started_by=launcher)


def make_plan(*candidates, host="laptop", selection=None):
    kills = [candidate for candidate in candidates if candidate.recommended_action == "kill"]
    memory_mb = 312.0 * len(kills)
    return Plan(
        **make_stamp("plan", SESSION_ID, 1772356500, host),
        summary=Summary(300, len(candidates), len(kills), len(candidates) - len(kills), 0, memory_mb, 0.0, 0, 0, 0.005),
        candidates=candidates,
        recommended=Recommended(
            tuple(each.pid for each in kills), len(kills), memory_mb, planned_actions(kills, "kill")
        ),
        selection=selection or Selection(),
    )
