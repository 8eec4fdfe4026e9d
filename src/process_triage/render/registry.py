"""Which type each reply has. Add a line, then run `make generated`."""

from importlib import import_module

from process_triage.model.replies import Envelope

# A reply's `command` -> "module:Type" under process_triage.model. Name it after the command's words: "fleet-plan".
REPLY_TYPES = {
    "error": "replies:Envelope",
    "snapshot": "replies:SnapshotReply",
    "plan": "replies:Plan",
    "explain": "replies:Explanation",
    "apply": "outcomes:Applied",
    "verify": "outcomes:Verified",
    "tail": "replies:Event",
    "diff": "history:Diff",
    "sessions": "history:Sessions",
    "export": "bundle:BundleReply",
    "bundle-inspect": "bundle:BundleReply",
    "report": "bundle:ReportReply",
    "introspect": "introspection:IntrospectReply",
    "investigate": "introspection:InvestigateReply",
    "capabilities": "everyday:Capabilities",
    "clean": "everyday:Cleaned",
    "why": "everyday:Why",
    "keep": "everyday:Kept",
    "watch": "watch:WatchRound",
    "fleet-plan": "fleet:FleetPlan",
    "fleet-apply": "fleet:FleetApplied",
    "fleet-verify": "fleet:FleetVerified",
}
# Commands whose reply goes by another name.
ALIASES = {"": "plan", "event": "tail", "kill": "clean", "doctor": "capabilities", "bundle-create": "export"}


def schema_name_of(verb: str) -> str:
    name = ALIASES.get(verb, verb)
    return name if name in REPLY_TYPES else "error"


def reply_type(name: str) -> type[Envelope]:
    module, _, attribute = REPLY_TYPES[name].partition(":")
    found: type[Envelope] = getattr(import_module(f"process_triage.model.{module}"), attribute)
    return found
