"""Jobs that a person left running on purpose. Most are orphans with dead output, like a leak."""

import getpass
import os
import shlex
import shutil

from tests.support import processes
from tests.zoo.registry import healthy, wanted
from tests.zoo.stage import NULL, asleep


@wanted("logout")
def delayed_command(s):
    return s.logout("sleep 7200 && touch backup &", until="sleep")


@wanted("logout")
def loop_left_at_logout(s):
    return s.logout("while true; do touch beat; sleep 60; done &", until="sleep")


@wanted("logout")
def disowned_job(s):
    return s.logout(shlex.join(s.python("rest()")) + " & disown")


@wanted("logout", needs=("node",))
def watcher_left_at_logout(s):
    return s.logout(s.node("fs.watch('.', () => {}); ready()"))


@wanted("logout")
def log_filter_left_at_logout(s):
    s.write("app.log", "")
    s.logout("tail -F app.log | grep --line-buffered ERROR | while read l; do echo $l >> alerts; done &", "bash")
    return s.strays()


@wanted("logout")
def job_waiting_for_another_to_end(s):
    other = s.owned(["sleep", "600"], until="sleep")
    return s.logout(f"(while kill -0 {other}; do sleep 0.3; done; touch next) &", until="sleep")


@wanted("logout", burns_cpu=True)
def computation_left_at_logout(s):
    return s.logout(s.python("ready(); total = sum(range(10**13))"))


@wanted("logout")
def background_job_of_a_subshell_at_a_live_terminal(s):
    s.terminal().type(f"({shlex.join(s.python('rest()'))} &)")
    s.wait(None)
    s.wait(None, lambda _: s.strays())
    return s.strays()


@wanted("nohup")
def nohup_job_between_steps(s):
    return s.logout(f"nohup {shlex.join(s.python('rest()'))} &")


@healthy("nohup")
def nohup_job_making_progress(s):
    code = "ready()\nwhile True: print('step', flush=True); time.sleep(0.05)"
    return s.logout(f"nohup {shlex.join(s.python(code))} &")


@wanted("nohup", needs=("node",))
def nohup_node_whose_folder_was_removed(s):
    job = s.logout(f"nohup {shlex.join(s.node('rest()'))} &")
    s.remove_folder()
    return job


@wanted("nohup")
def nohup_job_from_a_script_whose_folder_was_removed(s):
    job = s.left(["nohup", *s.python("rest()")], "job.log", stdin=NULL)
    s.remove_folder()
    return job


@healthy("nohup")
def detached_job_making_progress(s):
    code = "out = open('rows', 'w', 1); ready()\nwhile True: print(1, file=out); time.sleep(0.05)"
    return s.left(s.python(code), NULL)


def over_dropped_ssh(s, command):
    """Runs a command through a real sshd on loopback, then kills the client. Returns the orphans."""
    s.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    settings = f"ListenAddress 127.0.0.1:{s.port}\nHostKey {s.folder}/key\nAuthorizedKeysFile {s.folder}/key.pub\n"
    config = s.write("sshd_config", settings + "StrictModes no\nPidFile none\n")
    s.owned([shutil.which("sshd"), "-D", "-f", config], NULL, until=s.listening)
    options = f"-F none -i key -p {s.port} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    remote = f"cd {s.folder}; export PORT={s.port} READY={os.environ['READY']}; {command}"
    s.kill(s.owned(["ssh", *options.split(), f"{getpass.getuser()}@127.0.0.1", remote]))
    return processes.wait_until(s.strays, "sshd to let go")


@wanted("ssh", needs=("sshd", "ssh"))
def command_whose_ssh_connection_dropped(s):
    return over_dropped_ssh(s, "exec " + shlex.join(s.python("rest()")))


@wanted("ssh", needs=("sshd", "ssh"))
def script_step_whose_ssh_connection_dropped(s):
    [shell] = over_dropped_ssh(s, shlex.join(s.python("rest()")) + "; true")
    [step] = processes.children(shell)
    s.kill(shell)
    return step


@healthy("editor", needs=("vim.tiny",))
def editor_at_a_terminal(s):
    terminal = s.terminal()
    terminal.type("vim.tiny notes")
    s.wait(terminal.pid, "vim.tiny")
    return terminal.pid


@healthy("editor", needs=("vim.tiny",))
def suspended_editor(s):
    terminal = s.terminal()
    terminal.type("vim.tiny notes")
    editor = processes.wait_until(lambda: (s.folder / ".notes.swp").exists() and asleep(terminal.pid, "vim.tiny"))
    os.write(terminal.master, b"\x1a")
    s.wait(editor, lambda pid: processes.state(pid) == "T")
    return editor
