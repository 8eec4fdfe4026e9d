#!/usr/bin/env python3
"""Works through a staged incident as an MCP client: three agents are running, and two have stopped making progress.

Needs git, and `pt` with the mcp extra on PATH. It ends the processes that it stages, and touches no others.
"""

import argparse
import asyncio
import json
import shutil
import sys
from typing import Any

from mcp import Client, StdioServerParameters
from scene import incident

Json = dict[str, Any]


async def call(client: Client, tool: str, **arguments: Any) -> Json:
    result = await client.call_tool(tool, arguments)
    if result.is_error:
        raise RuntimeError(f"{tool} failed: {result.content}")
    return dict(result.structured_content)


async def find_causes(mode: str) -> list[Json]:
    """Knows only the agents' program name. All the rest comes from the two tools."""
    causes = []
    async with Client(StdioServerParameters(command="pt", args=["mcp"]), mode=mode) as client:
        overview = await call(client, "investigate", patterns=["staged_agent"])
        for finding in overview["findings"]:
            closer = await call(client, "local_process_introspect", pid=finding["pid"], lines=20)
            causes.append(
                {
                    "pid": finding["pid"],
                    "first_look": finding["diagnosis"]["state"],
                    **closer["diagnosis"],
                    "errors_last_minute": {name: count for name, count in closer["error_signals"].items() if count},
                    "log": (closer["stdout_tail"] or "").splitlines(),
                }
            )
    return causes


def show(name: str, cause: Json) -> None:
    lines = [
        f"{name} (PID {cause['pid']}): {cause['state']}",
        f"  {cause['summary']}",
        f"  errors in the last minute: {cause['errors_last_minute'] or 'none'}",
        *(f"  last log line: {line}" for line in cause["log"][-1:]),
        *(f"  next: {step}" for step in cause["next_steps"][:1]),
    ]
    print("\n".join(lines), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["auto", "legacy"], default="auto", help="how the client picks a protocol")
    parser.add_argument("--json", action="store_true", help="print the causes as JSON")
    options = parser.parse_args()
    if missing := [program for program in ("pt", "git") if not shutil.which(program)]:
        sys.exit(f"Put {' and '.join(missing)} on PATH first.")
    with incident() as pids:
        causes = asyncio.run(find_causes(options.mode))
    names = {pid: name for name, pid in pids.items()}
    named = {names[cause["pid"]]: cause for cause in causes if cause["pid"] in names}
    if options.json:
        print(json.dumps(named))
    else:
        for name, cause in named.items():
            show(name, cause)


if __name__ == "__main__":
    main()
