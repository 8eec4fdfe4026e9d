"""The command line, and its table of commands: name -> "module:function". Each module is imported on demand."""

EVERYDAY_COMMANDS = {
    "clean": "clean:clean",
    "run": "run:run",
    "kill": "clean:kill",
    "why": "diagnose:why",
    "ps": "overview:ps",
    "pressure": "overview:pressure",
    "keep": "clean:keep",
    "setup": "setup:setup",
    "investigate": "diagnose:investigate",
    "tui": "extras:tui",
    "doctor": "about:capabilities",
}
COMMANDS = EVERYDAY_COMMANDS | {
    "report": "report:report",
    "export": "report:export",
    "bundle": "report:bundle",
    "agent": "tree:agent",
    "robot": "tree:robot",
    "schema": "about:schema",
    "mcp": "extras:mcp",
    "hook": "setup:hook",
    "watch": "monitor:watch",
    "check": "monitor:check",
    "fleet": "fleet:fleet",
    "completion": "about:completion",
}
AGENT_COMMANDS = {
    "snapshot": "plan:snapshot",
    "plan": "plan:plan",
    "explain": "plan:explain",
    "apply": "apply:apply",
    "verify": "apply:verify",
    "diff": "sessions:diff",
    "sessions": "sessions:sessions",
    "tail": "sessions:tail",
    "export": "report:export",
    "report": "report:report",
    "introspect": "diagnose:introspect",
    "investigate": "diagnose:investigate",
    "ps": "overview:ps",
    "pressure": "overview:pressure",
    "capabilities": "about:capabilities",
}
COMPLETION_VARIABLE = "_PT_COMPLETE"
AGENT_GROUPS = ("agent", "robot")
# The rest end before collecting cycles could pay for itself.
LONG_RUNNING = frozenset({"tui", "mcp", "watch", "fleet", "tail"})
EXIT_RUN_FAILED = 125  # as env has it: the lower codes are the command's
