"""Stages processes in the guest, and takes them away afterwards."""

from prometheus_client.parser import text_string_to_metric_families

# pt spares what was run over ssh without a terminal, and here ssh is only the way in.
LEAVE = "env -u SSH_CONNECTION -u SSH_CLIENT /usr/bin/python3 -S /opt/scenes/leave.py"
QUICK = ("--min-age", "0", "--sample", "0.2")


class Scene:
    def __init__(self, guest, undo):
        self.guest, self._undo = guest, undo

    def afterwards(self, script, user="root"):
        """Runs the script when the test is over, the latest first. It may find its work done already."""
        self._undo.callback(self.guest.sh, f"set +e\n{script}", user, check=False)

    def own(self, printed):
        """The PIDs in a script's output. They are killed afterwards."""
        pids = [int(word) for word in printed.split()]
        assert pids
        self.afterwards(f"kill -KILL {' '.join(map(str, pids))}")
        return pids

    def leak(self, user="dev"):
        return self.own(self.guest.sh(f"{LEAVE} leak", user).stdout)[0]

    def pool(self, user="dev"):
        return self.own(self.guest.sh(f"{LEAVE} pool", user).stdout)

    def age_everything(self, seconds):
        """Makes every process look older, by covering /proc/uptime. Returns the file that covers it."""
        self.afterwards("umount --lazy /proc/uptime")
        self.guest.sh(f"""
            echo "$(($(cut -d. -f1 /proc/uptime) + {seconds})).00 0.00" >/run/aged-uptime
            mount --bind /run/aged-uptime /proc/uptime
        """)
        return "/run/aged-uptime"

    def living(self, *pids):
        states = self.guest.sh(f"ps -o pid=,state= -p {','.join(map(str, pids))}", check=False).stdout
        running = {int(pid) for pid, state in map(str.split, states.splitlines()) if state != "Z"}
        return [pid for pid in pids if pid in running]

    def wait_for_exit(self, pid):
        self.guest.until(f"! test -e /proc/{pid}")

    def plan(self, *arguments, **options):
        """A plan that takes young processes and a short sample."""
        return self.guest.pt("agent", "plan", *QUICK, *arguments, **options)

    def apply(self, plan, *arguments, **options):
        """Applies a plan with consent. The arguments name the targets."""
        return self.guest.pt("agent", "apply", "--session", plan["session_id"], "--yes", *arguments, **options)


def family(candidate):
    return {candidate["pid"], *(member["pid"] for member in candidate["blast_radius"]["dependent_processes"])}


def row_of(plan, pid):
    """The candidate whose family holds this PID, or None."""
    return next((candidate for candidate in plan["candidates"] if pid in family(candidate)), None)


def marked_kill(plan):
    return {pid for row in plan["candidates"] if row["recommended_action"] == "kill" for pid in family(row)}


def metric(text, name, **labels):
    """The sum of the samples that have these labels, read by Prometheus's own parser."""
    samples = [sample for each in text_string_to_metric_families(text) for sample in each.samples]
    values = [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]
    assert values, text
    return sum(values)
