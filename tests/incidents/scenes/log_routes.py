"""A client whose trouble shows only in its log, which takes a different way each time."""

import os
import shlex

from tests.incidents import peers
from tests.incidents.facts import descendant_titled, logged, logs_again, title
from tests.incidents.launch import run, script, shell, under_supervisord
from tests.incidents.peers import UPSTREAM_URL
from tests.incidents.registry import Staged, healthy, incident
from tests.support.processes import descendants, program, wait_until

NEEDS = ("supervisord", "script", "svlogd")
SYNC = f"""
    import itertools, logging.handlers, urllib.request
    own_file = [logging.handlers.RotatingFileHandler('own.log', maxBytes=10**6)] if sys.argv[1:] else None
    if own_file: os.environ['TZ'] = 'PST8'; time.tzset()
    logging.basicConfig(level='INFO', format='%(asctime)s %(levelname)s %(message)s', handlers=own_file)
    for number in itertools.count(1):
        try: urllib.request.urlopen('{UPSTREAM_URL}').read(); logging.info('synced page %d, 0 errors', number + 425)
        except OSError as error: logging.error('sync failed: %s', error)
        time.sleep(2)
"""


def sync_command():
    return program("sync.py", SYNC)


def sync_below(pid):
    command = " ".join(sync_command())
    return wait_until(lambda: next((one for one in descendants(pid) if title(one) == command), None), "the client")


@incident("Every call gets 429, which supervisord logs for it.", "retrying", words=("429",))
def rate_limited_client_under_supervisord():
    upstream = peers.upstream("rate_limited")
    client = sync_below(under_supervisord("sync", *sync_command()))
    return Staged(client, lambda: logged("sync", "429") > 1, [None, upstream])


@incident("Every call gets 401, which it logs through cat.", "retrying", words=("401",))
def unauthorized_client_behind_cat():
    upstream = peers.upstream("unauthorized")
    client = sync_below(shell("start", f"{shlex.join(sync_command())} 2>&1 | cat >>sync.log"))
    return Staged(client, lambda: logged("sync", "401") > 1, [None, upstream])


@incident("Every call is refused, which script records.", "retrying", words=("refused",))
def refused_client_under_script():
    recorder = shell("start", f"sleep 3600 | script -qfc {shlex.quote(shlex.join(sync_command()))} sync.log >/dev/null")
    return Staged(sync_below(recorder), lambda: logged("sync", "refused") > 1)


@incident("Every call gets 429, which svlogd collects.", "retrying", words=("429",))
def rate_limited_client_behind_svlogd():
    upstream = peers.upstream("rate_limited")
    os.mkdir("logs")
    os.symlink("logs/current", "sync.log")
    client = sync_below(shell("start", f"{shlex.join(sync_command())} 2>&1 | svlogd -tt logs"))
    return Staged(client, lambda: logged("sync", "429") > 1, [None, upstream])


@incident("Every call is refused, which it logs to a file of its own in Pacific time.", "retrying", words=("refused",))
def refused_client_with_its_own_log_and_time_zone():
    return Staged(script("sync", SYNC, "own"), lambda: logged("own", "refused") > 1)


@incident("It was rate limited, and announced a retry in 48 minutes.", "retrying")
def client_that_announced_a_late_retry():
    code = """
        import json
        print(json.dumps({'level': 40, 'time': int(time.time() * 1000), 'err': {'type': 'rate_limit_error'},
                          'msg': 'Request failed, retrying in 48 minutes (attempt 2/10)'}))
        time.sleep(48 * 60)
    """
    wrapper = shell("start", f"{shlex.join(program('worker.py', code))} | cat >worker.log")
    return Staged(descendant_titled(wrapper, "worker.py"), lambda: logged("worker", "48 minutes"))


@healthy("Every call is answered, and its page numbers pass 429.")
def answered_client_behind_cat():
    peers.upstream("ok")
    client = sync_below(shell("start", f"{shlex.join(sync_command())} 2>&1 | cat >>sync.log"))
    return Staged(client, lambda: logs_again("sync", "synced"))


@healthy("It answers a scanner whose URLs hold the names of errors.")
def file_server_visited_by_a_scanner():
    server = run("files", "python3", "-um", "http.server", "-b", "127.0.0.1", peers.WEB)
    wait_until(lambda: logged("files", "Serving"), "the server")
    paths = "/docs/rate_limit_error", "/errors/503", "/faq/ECONNREFUSED", "/?q=Unauthorized"
    return Staged(server, peers.steady_load(exchanges=[(peers.get(path), "HTTP/1.0 ") for path in paths]))
