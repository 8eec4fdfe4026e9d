"""The entry point, and the table of commands. A command's module is imported only when it runs."""

import gc
import sys

COMMANDS = {
    "clean": "process_triage.cli.clean:clean",
    "kill": "process_triage.cli.clean:kill",
    "why": "process_triage.cli.why:why",
    "keep": "process_triage.cli.keep:keep",
    "investigate": "process_triage.cli.introspect:investigate",
    "tui": "process_triage.cli.tui:tui",
    "doctor": "process_triage.cli.doctor:capabilities",
    "report": "process_triage.cli.report:report",
    "export": "process_triage.cli.bundle:export",
    "bundle": "process_triage.cli.bundle:bundle",
    "agent": "process_triage.cli.tree:agent",
    "robot": "process_triage.cli.tree:robot",
    "schema": "process_triage.cli.schema:schema",
    "mcp": "process_triage.cli.mcp:mcp",
    "watch": "process_triage.cli.watch:watch",
    "check": "process_triage.cli.check:check",
    "fleet": "process_triage.cli.fleet:fleet",
    "completion": "process_triage.cli.completion:completion",
}
AGENT_COMMANDS = {
    "snapshot": "process_triage.cli.plan:snapshot",
    "plan": "process_triage.cli.plan:plan",
    "explain": "process_triage.cli.plan:explain",
    "apply": "process_triage.cli.apply:apply",
    "verify": "process_triage.cli.apply:verify",
    "diff": "process_triage.cli.sessions:diff",
    "sessions": "process_triage.cli.sessions:sessions",
    "tail": "process_triage.cli.sessions:tail",
    "export": "process_triage.cli.bundle:export",
    "report": "process_triage.cli.report:report",
    "introspect": "process_triage.cli.introspect:introspect",
    "investigate": "process_triage.cli.introspect:investigate",
    "capabilities": "process_triage.cli.doctor:capabilities",
}
# The rest end before collecting cycles could pay for itself.
LONG_RUNNING = frozenset({"tui", "mcp", "watch", "fleet", "tail"})


def main() -> None:
    gc.disable()
    if sys.argv[1:] == ["--version"]:
        from process_triage.cli.streams import write_text
        from process_triage.model.version import VERSION

        try:
            write_text(f"pt {VERSION}")
        except OSError:
            pass  # the long way reports it
        else:
            return

    from process_triage.cli.boundary import run

    exit_code = run(sys.argv[1:])
    gc.freeze()  # or the interpreter collects everything on its way out
    sys.exit(exit_code)
