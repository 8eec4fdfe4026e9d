"""The programs that scenes run: for each language and activity, the ways in which people write it."""

import functools
import os
import subprocess
import tempfile
import tomllib
from pathlib import Path

import msgspec

FOLDER = Path(__file__).with_name("programs")
LANGUAGES = ("sh", "python", "node", "perl", "c")
INTERPRETERS = {"sh": ("sh", ".sh"), "python": ("python3", ".py"), "node": ("node", ".js"), "perl": ("perl", ".pl")}
USUAL_CUES = {
    "heartbeat": "collector",
    "rare server": "tcp request",
    "delayed step": "timer",
    "watcher": "edit",
    "spool": "dropped file",
    "consumer": "broker",
    "calculation": "stop file",
    "stdio server": "stdin request",
    "notes server": "stdin request",
}


class Idiom(msgspec.Struct, frozen=True):
    language: str
    activity: str
    name: str
    code: str
    cue: str = "none"  # what makes it deliver: a key of cues.CUES
    burns_cpu: bool = False


def _load():
    preludes, idioms = {}, []
    for language in LANGUAGES:
        activities = tomllib.loads((FOLDER / f"{language}.toml").read_text())
        preludes[language] = activities.pop("prelude")
        for activity, ways in activities.items():
            usual = {"cue": USUAL_CUES.get(activity, "none")}
            idioms += [Idiom(language, activity, name, **usual | fields) for name, fields in ways.items()]
    return preludes, idioms


PRELUDES, IDIOMS = _load()


def draw(random, activity, allowed=lambda idiom: True):
    """Languages are equally likely, however many idioms each has."""
    fitting = [idiom for idiom in IDIOMS if idiom.activity == activity and allowed(idiom)]
    language = random.choice(sorted({idiom.language for idiom in fitting}))
    return random.choice([idiom for idiom in fitting if idiom.language == language])


@functools.cache
def binaries():
    """The compiled programs, by name. Call it before forking, so that they are compiled once."""
    tasks = {number: idiom.code for number, idiom in enumerate(IDIOMS) if idiom.language == "c"}
    cases = "".join(f"case {number}: {{\n{code}\n}} break;\n" for number, code in tasks.items())
    job = f'{PRELUDES["c"]}int main(void) {{ switch (atoi(getenv("TASK"))) {{\n{cases}}} }}\n'
    return {"job": _compile(job), "agent": _compile((FOLDER / "agent.c").read_text())}


def _compile(source):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "program")
        subprocess.run(["gcc", "-w", "-pthread", "-xc", "-", "-o", program], input=source, text=True, check=True)
        return program.read_bytes()


def install_binary(which, path):
    path.write_bytes(binaries()[which])
    path.chmod(0o755)
    return str(path)


def install(idiom, path):
    """Writes the program at that path, plus its language's suffix, and returns the command that runs it."""
    if idiom.language == "c":
        os.environ["TASK"] = str(IDIOMS.index(idiom))
        return [install_binary("job", path)]
    interpreter, suffix = INTERPRETERS[idiom.language]
    script = path.with_suffix(suffix)
    script.write_text(f"{PRELUDES[idiom.language]}{idiom.code}\n")
    return [interpreter, script.name]
