"""Real programs that exist for an owner: stdio servers, test and pool workers, browsers, notebook kernels."""

import os
import sys
from pathlib import Path

from tests.support import processes
from tests.zoo.registry import clear_leak, doubtful_leak, healthy, wanted
from tests.zoo.stage import DEAD_PIPE, DEAD_SOCKET, LIVE_PIPE, LIVE_SOCKET, NULL

MCP = ("npx", "mcp-server-memory")
POOL = """
    import concurrent.futures, multiprocessing
    if __name__ == "__main__":
        pool = concurrent.futures.ProcessPoolExecutor(3, multiprocessing.get_context("%s"))
        list(pool.map(time.sleep, [0.1] * 6))
        rest()
"""


def mcp_server(s, start, stdio, until=b"running on stdio", **options):
    s.node_project()
    timer = s.write("timer.cjs", "setInterval(() => {}, 1000)")
    environment = {**os.environ, "NODE_OPTIONS": f"--require={timer}"}
    wrapper = start(["npx", "mcp-server-memory"], stdio, env=environment, until=until, **options)
    s.settle(wrapper)
    return wrapper


@clear_leak("stdio server", needs=MCP, expect={"cmd_short": lambda name: "server-memory" in name})
def mcp_server_whose_client_died(s):
    return mcp_server(s, s.left, DEAD_SOCKET)


@clear_leak("stdio server", needs=MCP)
def mcp_server_with_an_inherited_log(s):
    log = s.folder / "client.log"
    return mcp_server(s, s.left_in_session, DEAD_PIPE, lambda _: "on stdio" in log.read_text(), stderr=log)


@healthy("stdio server", needs=MCP)
def mcp_server_with_its_client(s):
    return mcp_server(s, s.owned, LIVE_SOCKET)


@wanted("stdio server", needs=MCP)
def mcp_server_whose_launcher_left_it_to_the_client(s):
    return mcp_server(s, s.left, LIVE_SOCKET)


def vitest_run(s, body):
    """Returns the runner, and its worker once that is inside the test."""
    s.node_project()
    test = f"""
        import fs from "fs"; import {{ test }} from "vitest";
        test("hangs", async () => {{
            fs.writeFileSync("worker-number", `${{process.pid}}`); fs.writeFileSync(process.env.READY, ""); {body}
        }}, 600000);
    """
    s.write("hang.test.js", test)
    runner = s.owned(["vitest", "run"], NULL)
    return runner, int(Path("worker-number").read_text())


HANG = "await new Promise(() => setInterval(() => {}, 1000))"


@clear_leak("test worker", needs=("vitest",))
def vitest_worker_after_its_runner(s):
    runner, worker = vitest_run(s, HANG)
    s.settle(runner)
    s.kill(runner)
    return worker


@clear_leak("test worker", needs=("vitest",), burns_cpu=True)
def vitest_worker_in_a_loop_after_its_runner(s):
    runner, worker = vitest_run(s, "for (;;);")
    s.kill(runner)
    return worker


@healthy("test worker", needs=("vitest",))
def vitest_worker_with_its_runner(s):
    runner, _ = vitest_run(s, HANG)
    s.settle(runner)
    return runner


@wanted("test worker", needs=("vitest",))
def vitest_run_under_nohup_with_a_report(s):
    s.node_project()
    test = f"import fs from 'fs'; test('slow', async () => {{ fs.writeFileSync(process.env.READY, ''); {HANG} }}, 1e6)"
    s.write("slow.test.js", test)
    return s.logout("nohup vitest run --globals > report.txt 2>&1 &")


def pool_workers(s, method, stdio, **options):
    owner = s.left(s.python(POOL % method), stdio, **options)
    workers = processes.children(owner)
    s.settle(owner)
    s.kill(owner)
    return workers


@clear_leak("pool")
def forked_pool_after_its_owner(s):
    return pool_workers(s, "fork", DEAD_PIPE)


@clear_leak("pool")
def spawned_pool_after_its_owner(s):
    return pool_workers(s, "spawn", DEAD_PIPE, stdin=NULL)


@clear_leak("pool")
def spawned_pool_with_an_inherited_log(s):
    return pool_workers(s, "spawn", "train.log", stdin=NULL)


@clear_leak("pool")
def forked_pool_with_silent_output(s):
    return pool_workers(s, "fork", NULL)


@healthy("pool")
def pool_with_its_owner(s):
    return s.owned(s.python(POOL % "fork"))


@wanted("pool")
def detached_job_with_a_resting_pool(s):
    return s.left(s.python(POOL % "spawn"), "train.log", stdin=NULL)


@wanted("pool")
def silent_job_with_a_resting_pool(s):
    return s.left(s.python(POOL % "fork"), NULL)


@wanted("pool")
def orphaned_worker_that_writes_its_own_result(s):
    code = """
        import multiprocessing
        def work():
            with open("result", "w"): rest()
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=work).start()
    """
    owner = s.left(s.python(code), stdin=NULL)
    workers = processes.children(owner)
    s.kill(owner)
    return workers


@wanted("pool", burns_cpu=True)
def orphaned_worker_that_will_save_its_result(s):
    code = """
        import multiprocessing
        def work():
            ready()
            total = sum(range(10**13))
            open("result", "w").write(str(total))
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=work).start()
    """
    owner = s.left(s.python(code), "train.log", stdin=NULL)
    workers = processes.children(owner)
    s.kill(owner)
    return workers


@wanted("pool")
def pipeline_left_by_a_script(s):
    s.run("setsid", "-w", "bash", "-c", "{ sleep 600 | cat > copy & } > /dev/null")
    s.wait(None, lambda _: len(s.strays()) == 2)
    return s.strays()


def browser(s, start, stdio, port=0):
    """Drivers ask for port 0, and read the number from its output."""
    flags = f"--headless --no-sandbox --disable-gpu --no-first-run --remote-debugging-port={port}"
    command = ["chromium", *flags.split(), f"--user-data-dir={s.folder}/profile", "about:blank"]
    top = start(command, stdio, stdin=NULL, start_new_session=True, until=b"DevTools listening")
    s.settle(top)
    return list(dict.fromkeys([top, *s.strays()]))


@clear_leak("browser", needs=("chromium",))
def headless_browser_after_its_driver(s):
    return browser(s, s.left, DEAD_PIPE)


@wanted("browser", needs=("chromium",))
def headless_browser_with_a_driver_on_its_port(s):
    members = browser(s, s.left, DEAD_PIPE)
    s.port = int((s.folder / "profile/DevToolsActivePort").read_text().split()[0])
    s.connect()
    return members


@doubtful_leak("browser", needs=("chromium",), expect={"recommended_action": "review"})
def headless_browser_on_a_port_that_a_person_chose(s):
    return browser(s, s.left, DEAD_PIPE, s.port)


@wanted("browser", needs=("chromium",))
def headless_browser_started_as_a_service(s):
    flags = f"--headless --no-sandbox --disable-gpu --remote-debugging-port={s.port} --user-data-dir=$PWD/profile"
    top = s.logout(f"setsid chromium {flags} > browser.log 2>&1 < /dev/null &", until=s.listening)
    s.settle(*s.strays())
    return [pid for pid in s.strays() if pid != top]


def kernel(s, start, stdio):
    top = start([sys.executable, "-m", "ipykernel_launcher", "-f", "kernel.json"], stdio, until=b"--existing")
    s.settle(top)
    return top


@doubtful_leak("notebook", expect={"recommended_action": "review", "reversibility.data_at_risk": True})
def notebook_kernel_after_its_editor(s):
    return kernel(s, s.left, DEAD_PIPE)


@healthy("notebook")
def notebook_kernel_with_its_editor(s):
    return kernel(s, s.owned, LIVE_PIPE)


@wanted("names")
def job_whose_arguments_name_a_servant(s):
    return s.left([*s.python("rest()"), "vitest", "mcp-server-memory", "--headless", "vite"], stdin=NULL)


@wanted("names")
def job_in_a_folder_named_like_a_servant(s):
    return s.left(s.python("rest()", name="mcp-server-notes/vite/backup.py"), stdin=NULL)


@wanted("names")
def mcp_server_on_a_port(s):
    code = "server = socket.create_server(('127.0.0.1', PORT)); rest()"
    return s.left(s.python(code, name="mcp-server-notes"), "server.log", stdin=NULL)
