"""From a seed to a scene's description. Nothing here starts a process."""

from random import Random

import msgspec

from tests.generated import idioms

ORDINARY, KNOWN = "ordinary", "known"
USEFUL_ACTIVITIES = (
    "appends",
    "heartbeat",
    "rare server",
    "delayed step",
    "watcher",
    "spool",
    "consumer",
    "calculation",
)
LEAKY_ACTIVITIES = ("prints only", "stdio server", "hung")
USEFUL_SHARE, VERBOSE_SHARE, FLAT_OUT_SHARE = 0.7, 0.2, 0.15
PERIODS_S = ("0.1", "0.3", "2", "5", "8")  # on both sides of pt's sample
PROGRAM_NAMES = ("app", "main", "run", "job", "task", "tool", "index", "acme", "orion", "step2")

REDIRECTED = ("null", "log", "deleted log")
FROM_A_TERMINAL = ("closed terminal", "closed terminal", "live terminal", "dead pipes", *REDIRECTED)
FROM_A_PROGRAM = ("dead pipes", "dead pipes", "dead sockets", "live pipes", "live sockets", *REDIRECTED)
FROM_NODE = ("dead sockets", "dead sockets", "dead sockets", "dead pipes", "live sockets", *REDIRECTED)
STDIO_BY_LAUNCHER = {  # a repeat makes the launcher's default more likely
    "terminal &": FROM_A_TERMINAL,
    "disown": FROM_A_TERMINAL,
    "nohup": FROM_A_TERMINAL,
    "setsid": FROM_A_TERMINAL,
    "script": (*FROM_A_PROGRAM, "closed terminal"),
    "cron": ("dead pipes", "live pipes", *REDIRECTED),
    "ssh": ("dead pipes", "dead pipes", "dead pipes", *REDIRECTED),
    "popen": (*FROM_A_PROGRAM, "closed terminal"),
    "node spawn": FROM_NODE,
    "node spawn detached": FROM_NODE,
    "double fork": (*FROM_A_PROGRAM, "closed terminal"),
    "tmux": ("live terminal", "live terminal", *REDIRECTED),
}

KNOWN_KIND_WEIGHTS = {"filter": 22, "notes server": 26, "spin": 4, "agent": 30, "web folder": 12, "agent's hang": 6}
DEAD_ENDS = ("dead pipes", "dead sockets", "deleted log", "closed terminal")
SERVER_EXTRAS = ("nothing", "sqlite", "debug log", "long poll", "watch", "lock", "terminal", "session", "port")


class Scene(msgspec.Struct, frozen=True):
    stream: str
    seed: int
    axes: dict[str, str]
    idiom: idioms.Idiom | None = None  # none where it runs a real program
    program_name: str = "app"

    @property
    def burns_cpu(self):
        return self.axes.get("kind") == "spin" or bool(self.idiom and self.idiom.burns_cpu)

    @property
    def runs_on_a_timer(self):
        return self.idiom.cue == "timer" if self.idiom else self.axes.get("program") == "sleep"

    def __str__(self):
        return f"{self.stream} {self.seed} ({', '.join(f'{axis}={value}' for axis, value in self.axes.items())})"


def generate(first_seed, scenes, known):
    """That many of each stream. Both count their seeds up from the same number."""
    return [
        *map(ordinary_scene, range(first_seed, first_seed + scenes)),
        *map(known_scene, range(first_seed, first_seed + known)),
    ]


def ordinary_scene(seed):
    random = Random(f"{ORDINARY} {seed}")
    activity = random.choice(USEFUL_ACTIVITIES if random.random() < USEFUL_SHARE else LEAKY_ACTIVITIES)
    flat_out = activity == "calculation" and random.random() < FLAT_OUT_SHARE
    idiom = idioms.draw(random, activity, lambda idiom: idiom.burns_cpu == flat_out)
    launcher = random.choice(list(STDIO_BY_LAUNCHER))
    possible = STDIO_BY_LAUNCHER[launcher]
    if activity == "stdio server" and launcher == "tmux":
        possible = ["live terminal"]
    elif activity == "stdio server":  # in the background it would be stopped, or fight the shell for its input
        possible = [stdio for stdio in possible if stdio != "live terminal"]
    axes = {
        "launcher": launcher,
        "stdio": random.choice(possible),
        "verbose": "yes" if activity in USEFUL_ACTIVITIES and random.random() < VERBOSE_SHARE else "no",
    }
    return _scene(ORDINARY, seed, random, axes, idiom)


def known_scene(seed):
    random = Random(f"{KNOWN} {seed}")
    [kind] = random.choices(list(KNOWN_KIND_WEIGHTS), list(KNOWN_KIND_WEIGHTS.values()))
    axes, idiom = KNOWN_DRAWS[kind](random)
    return _scene(KNOWN, seed, random, {"kind": kind, **axes}, idiom)


def _scene(stream, seed, random, axes, idiom):
    if idiom:
        axes |= {"language": idiom.language, "activity": idiom.activity, "idiom": f"{idiom.activity}: {idiom.name}"}
    return Scene(stream, seed, {**axes, "period_s": random.choice(PERIODS_S)}, idiom, random.choice(PROGRAM_NAMES))


def _draw_filter(random):
    program = random.choice(("sleep", "tail | grep", "cat"))
    uses = ("next step",) if program == "sleep" else ("next step", "reader", "file")
    use = random.choice(("none", random.choice(uses)))
    stdio = {"reader": "live pipes", "file": "log"}.get(use) or random.choice(DEAD_ENDS)
    wrapper = "sh -c" if use == "next step" else random.choice(("none", "sh -c"))
    return {"program": program, "use": use, "stdio": stdio, "wrapper": wrapper}, None


def _draw_notes_server(random):
    holds = random.choice(SERVER_EXTRAS)
    needs_python = holds in ("sqlite", "lock")
    idiom = idioms.draw(random, "notes server", lambda idiom: idiom.language == "python" or not needs_python)
    client = random.choice(("dead", "dead", "dead", "parent", "parent", "not its parent"))
    stdio = f"{'dead' if client == 'dead' else 'live'} {random.choice(('pipes', 'sockets'))}"
    return {"holds": holds, "client": client, "stdio": stdio}, idiom


def _draw_spin(random):
    if random.random() < 0.25:
        return {"program": "yes", "stdio": "null"}, None
    return {"stdio": random.choice(("dead pipes", "closed terminal"))}, idioms.draw(random, "spin")


def _draw_agent(random):
    serves = random.random() < 0.5
    axes = {
        "agent": random.choice(("alive", "ended", "ended")),
        "started": random.choice(("task", "task", "&", ">log &")),
        "nohup": random.choice(("no", "no", "yes")),
        "client": random.choice(("none", "none", "none", "connected", "recent")) if serves else "none",
    }
    axes["used later"] = random.choice(("yes", "no")) if axes["nohup"] == "yes" else "no"
    if serves:
        return {"program": "http.server", **axes}, None
    activity = random.choice(("delayed step", "watcher", "spool"))
    return axes, idioms.draw(random, activity, lambda idiom: idiom.cue != "timer")


def _draw_web_folder(random):
    folder = random.choice(("deleted", "made again", "intact"))
    axes = {
        "program": "http.server",
        "folder": folder,
        "launcher": random.choice(("terminal &", "nohup", "script", "popen")),
        "stdio": random.choice(REDIRECTED),  # it cannot answer once its request log fails
        "used later": {"deleted": "no", "made again": "yes"}.get(folder) or random.choice(("yes", "no")),
    }
    return axes, None


def _draw_agents_hang(random):
    return {"agent": "alive", "started": "&", "nohup": "no"}, idioms.draw(random, "hung")


KNOWN_DRAWS = {
    "filter": _draw_filter,
    "notes server": _draw_notes_server,
    "spin": _draw_spin,
    "agent": _draw_agent,
    "web folder": _draw_web_folder,
    "agent's hang": _draw_agents_hang,
}
