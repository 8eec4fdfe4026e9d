"""Cut-off jobs that work in short steps and hold nothing open between them, and the leaks that resemble them."""

import contextlib
import os
import time
from pathlib import Path

from tests.support import processes
from tests.zoo.registry import clear_leak, doubtful_leak, wanted

PAST_STARTUP_S = 4  # the step must come after what pt takes for a start


def between_steps(s, step, **options):
    """A loop that has taken its second step, and rests for longer than any sample."""
    return s.left(f"for rest in {PAST_STARTUP_S} 600; do {step}; sleep $rest; done; true", **options, until=rests_long)


def rests_long(top):
    with contextlib.suppress(OSError):
        return any(Path(f"/proc/{pid}/cmdline").read_text() == "sleep\x00600\x00" for pid in processes.children(top))
    return False


@wanted("steps")
def loop_that_touches_a_heartbeat(s):
    return between_steps(s, "touch beat")


@wanted("steps")
def loop_that_moves_files(s):
    s.write(f"inbox/{PAST_STARTUP_S}", "a")
    s.write("inbox/600", "b")
    os.mkdir("archive")
    return between_steps(s, "mv inbox/$rest archive")


@wanted("steps")
def loop_whose_log_is_named_by_a_variable(s):
    return between_steps(s, 'date >> "$LOGS"/samples', env={**os.environ, "LOGS": os.path.dirname(s.write("a/b", ""))})


@wanted("steps")
def job_that_makes_up_its_file_names(s):
    code = f"""
        for number, pause_s in enumerate(({PAST_STARTUP_S}, 600)):
            if number: ready()
            with open(f"frame{{number}}", "w") as out: out.write("1")
            time.sleep(pause_s)
    """
    job = s.left(s.python(code))
    time.sleep(0.3)  # a step any later than this is one that the sample sees
    return job


@clear_leak("steps")
def polling_loop_that_wrote_only_at_its_start(s):
    script = "echo up; echo $$ > loop.pid; touch started; while true; do sleep 600; done"
    job = s.left(script, until="sleep")
    time.sleep(2)  # its neighbour in the folder writes once the start is over
    s.write("neighbour.log", "1")
    return job


@doubtful_leak("steps", expect={"recommended_action": "review", "cmd_short": "bash"})
def polling_loop_with_a_pipeline(s):
    return s.left("until uname | grep -q Plan9; do sleep 0.1; done", until="sleep")


@wanted("steps")
def script_without_a_suffix_that_logs_elsewhere(s):
    script = f"for rest in {PAST_STARTUP_S} 600; do date >> ~/samples-{s.port}; sleep $rest; done; true"
    return s.left(["sh", s.write("sampler", script)], until=rests_long)


@wanted("steps")
def cleaner_that_only_removes_files(s):
    s.write("old/1", "a")
    return s.left(s.python(f"time.sleep({PAST_STARTUP_S}); os.unlink('old/' + os.listdir('old')[0]); rest()"))


@clear_leak("steps")
def leak_whose_named_file_was_changed_by_another(s):
    job = s.left(s.python("print('watching settings.ini', flush=True); rest()"))
    time.sleep(PAST_STARTUP_S)
    s.write("settings.ini", "1")
    return job
