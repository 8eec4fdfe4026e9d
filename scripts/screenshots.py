"""Retakes docs/images/ from real leaks in a private PID namespace: python -m scripts.screenshots [FOLDER]

With a folder, it writes there instead, and adds the other screens and themes, for looking them over.
The leaks are made to look three hours old, and PID 1 and the report's host are given ordinary names.
"""

import io
import os
import shutil
import sys
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from process_triage.context import open_context
from process_triage.workflow.report import record_of_session, render_report
from tests.support import browser, processes, sandbox
from tests.support.tmux import Pane
from tests.zoo.stage import NULL, Stage

DOCUMENTED = ("table", "tui", "report")
SHOP = sandbox.HOME / "shop"
OTHER_TERMINALS = {
    "tui-wide": (170, 24, "", ["Down"]),
    "tui-narrow": (48, 16, "", ["/", "py"]),
    "tui-no-colour": (81, 24, "NO_COLOR=1", ["Space"]),
    "tui-zoomed": (82, 24, "", ["Down", "Down", "z"]),
}
TERMINAL_PAGE = """<!DOCTYPE html><meta charset="utf-8"><body style="margin: 0">
<pre style="display: inline-block; margin: 0; padding: 12px; width: {width}ch; background: #121212; color: #e0e0e0;
font: 15px/18px 'DejaVu Sans Mono', monospace">{code}</pre>"""
POOL = """import concurrent.futures, os, time
data = b"x" * 180_000_000
pool = concurrent.futures.ProcessPoolExecutor(3)
list(pool.map(time.sleep, [0.1] * 6))
print("ready", flush=True)
os._exit(0)
"""
THEME = TerminalTheme(
    (18, 18, 18),
    (224, 224, 224),
    [
        (0, 0, 0),
        (255, 110, 110),
        (120, 210, 120),
        (240, 190, 80),
        (90, 160, 255),
        (200, 130, 255),
        (90, 210, 230),
        (224,) * 3,
    ],
)
EXPORT = """import socket, time
server = socket.create_server(("127.0.0.1", 8080))
for batch in range(1, 4):
    print(f"batch {batch}: HTTP 429 Too Many Requests, attempt {batch}/3", flush=True)
time.sleep(600)
"""


def stage_leaks():
    sandbox.as_admin(sandbox.retitle, b"/sbin/init")
    sandbox.as_admin(Path("/proc/sys/kernel/ns_last_pid").write_text, "20480")
    stage = Stage(SHOP, 5173)
    (SHOP / "node_modules").mkdir()  # for vite's cache
    modules = sandbox.HOME / "node_modules"
    modules.mkdir()
    sandbox.as_admin(sandbox.bind, sandbox.NODE_PROGRAMS.parent, modules)  # so that no command names the checkout
    path = f"{modules}/.bin:{Path(shutil.which('node')).parent}:/usr/bin:/bin"
    in_shop = {"cwd": SHOP, "env": {**os.environ, "PATH": path, "NODE_OPTIONS": f"--require={SHOP}/timer.cjs"}}
    (SHOP / "timer.cjs").write_text("setInterval(() => {}, 1000); process.stdout.on('error', () => {})")
    (SHOP / "package.json").write_text("{}")
    (SHOP / "train.py").write_text(POOL)
    (SHOP / "export.py").write_text(EXPORT)
    by_claude = in_shop["env"] | {"CLAUDECODE": "1", "CLAUDE_PID": "20417"}  # no process has that number
    processes.leak(command=["npx", "--offline", "-c", "mcp-server-memory"], env=by_claude)
    stage.settle(stage.left(["vite", "--host", "127.0.0.1"], stdin=NULL, until=b"ready in", env=by_claude))
    processes.leak(command=["python3", "train.py"], **in_shop)
    with open(SHOP / "export.log", "w") as log:
        processes.orphan(["python3", "export.py"], stdout=log, stderr=log, env=by_claude)
    processes.wait_until(lambda: "3/3" in (SHOP / "export.log").read_text())
    os.unlink(SHOP / "export.log")
    processes.orphan(["sleep", "7200"], cwd=sandbox.HOME)
    os.chdir(sandbox.HOME)
    processes.age_everything(3 * 3600)


def terminal_screens():
    """Each screen's width, and its text with colours."""
    wide = Pane(88, 30)
    wide.run("pt")
    processes.wait_until(lambda: "Next:" in (screen := wide.screen()) and screen.rstrip().endswith("$"))
    screens = {"table": (88, wide.screen(colours=True).rstrip().removesuffix("$").rstrip())}
    for name, (width, height, prefix, keys) in OTHER_TERMINALS.items():
        other = Pane(width, height)
        other.run(f"{prefix} pt tui")
        other.wait_for("to kill")
        other.press(*keys)
        screens[name] = (width, wait_until_still(other).removesuffix("\n"))
        other.press("C-c")
    terminal = Pane(80, 24)
    terminal.run("pt tui")
    steps = {
        "tui-start": ((), "Reasons to kill"),
        "tui": (("a",), "selected"),
        "tui-tree": (("Right",), "Memory  Program"),
        "tui-diagnosis": (("Right",), "State"),
        "tui-output": (("End", "Right"), "utput"),
        "tui-keys": (("?",), "Scan again"),
        "tui-question": (("q", "Space", "x"), "Frees"),
        "tui-done": (("y",), "Verified"),
    }
    for name, (keys, text) in steps.items():
        for key in keys:
            terminal.press(key)
            wait_until_still(terminal)
        terminal.wait_for(text)
        screens[name] = (80, wait_until_still(terminal).removesuffix("\n"))
    terminal.press("C-c")
    session_id = terminal.wait_for("--session").partition("--session")[2].split()[0]
    return screens, session_id


def wait_until_still(terminal, looks=20):
    seen = []

    def is_still():
        seen.append(terminal.screen(colours=True))
        return len(seen) >= looks and len(set(seen[-looks:])) == 1

    processes.wait_until(is_still, "the screen to stop changing", poll_s=0.005)
    return seen[-1]


def terminal_page(width, screen):
    console = Console(record=True, width=width, file=io.StringIO(), color_system="truecolor")
    console.print(Text.from_ansi(screen), soft_wrap=True, end="")
    code = console.export_html(theme=THEME, inline_styles=True, code_format="{code}")
    return TERMINAL_PAGE.format(width=width, code=code)


def take_all():
    stage_leaks()
    screens, session_id = terminal_screens()
    with open_context() as context:
        record = replace(record_of_session(context, session_id), host_id="laptop")
    images = {}
    with browser.chromium() as page:
        for name, (width, screen) in screens.items():
            Path(f"/tmp/{name}.html").write_text(terminal_page(width, screen))
            page.open(Path(f"/tmp/{name}.html"))
            page.emulate()
            images[name] = page.png(
                *page.evaluate("(p => [p.offsetWidth, p.offsetHeight])(document.body.firstElementChild)")
            )
        Path("/tmp/report.html").write_bytes(render_report(record, "html"))
        page.open(Path("/tmp/report.html"))
        page.emulate(1000)
        first_card_end = page.evaluate("document.querySelector('article').getBoundingClientRect().bottom")
        images["report"] = page.png(1000, int(first_card_end) + 8)
        for name, (width, scheme) in {
            "light": (1000, "light"),
            "dark": (1000, "dark"),
            "phone": (400, "light"),
        }.items():
            page.emulate(width, scheme=scheme)
            images[f"report-{name}"] = page.png(width, page.evaluate("document.documentElement.scrollHeight"))
    return images


def main():
    folder = Path(sys.argv[1]) if sys.argv[1:] else sandbox.CHECKOUT / "docs/images"
    folder.mkdir(parents=True, exist_ok=True)
    for name, png in sandbox.run(take_all, timeout_s=300).items():
        if sys.argv[1:] or name in DOCUMENTED:
            (folder / f"{name}.png").write_bytes(png)
            print(folder / f"{name}.png")


if __name__ == "__main__":
    main()
