"""The small web project that an agent works in."""

import json

from tests.agents.agents import NODE_MODULES
from tests.support.sandbox import HOME

FOLDER = HOME / "shop"
# The timer stands for whatever keeps a real server from noticing that its client has gone.
MCP_COMMAND = ["env", f"NODE_OPTIONS=--require={FOLDER}/timer.cjs", "npx", "mcp-server-memory"]
VARIABLES = {"NEXT_TELEMETRY_DISABLED": "1", "npm_config_update_notifier": "false"}
FILES = {
    "package.json": json.dumps({"name": "shop", "private": True}),
    "timer.cjs": "setInterval(() => {}, 1000)",
    "index.html": "<h1>Shop</h1>",
    "build.log": "",
    "api.ts": "import http from 'node:http'; http.createServer().listen(Number(process.argv[2]), '127.0.0.1')",
    "report.py": "import time\nprint('started', flush=True)\ntime.sleep(3600)\nopen('report.txt', 'w').write('done')",
    "app/package.json": json.dumps({"name": "app", "private": True, "scripts": {"dev": "vite --port 5102"}}),
    "app/index.html": "<h1>App</h1>",
    "site/package.json": json.dumps({"name": "site", "private": True}),
    "site/pages/index.js": "export default function Home() { return null }",
}


def create():
    for name, text in FILES.items():
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / name).write_text(text)
    # A folder of links, not one link: vite keeps its cache in there.
    (FOLDER / "node_modules").mkdir()
    for name in (".bin", "@modelcontextprotocol", "next", "react", "react-dom", "tsx", "vite"):
        (FOLDER / "node_modules" / name).symlink_to(NODE_MODULES / name)
