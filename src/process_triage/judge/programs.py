"""Names the program that a process runs, and finds its signature."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import dropwhile

from msgspec import Struct

from process_triage.model.patterns import longest_literal
from process_triage.model.settings import Role, Signature
from process_triage.model.snapshot import Descriptor, Identity

ONE_CLIENT_ROLES: frozenset[Role | None] = frozenset(("stdio_server", "worker", "browser", "agent"))
DISPOSABLE_ROLES: frozenset[Role | None] = frozenset(("dev_server", "watcher", "test_runner", "worker", "browser"))
PERSONAL_ROLES: frozenset[Role | None] = frozenset(("terminal", "multiplexer", "interactive"))
PLUMBING_ROLES: frozenset[Role | None] = frozenset(("wrapper", "helper", "filter"))
NEEDS_ITS_REAL_NAME = DISPOSABLE_ROLES | PLUMBING_ROLES | {"agent"}  # an MCP server is known by its folder
SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ash", "ksh", "fish"))
NODE_VALUE_FLAGS = frozenset(("-r", "--require", "--import", "--loader", "--conditions", "-C", "--env-file"))
JAVA_VALUE_FLAGS = frozenset(
    ("-cp", "-classpath", "--class-path", "-p", "--module-path", "--add-modules", "--add-opens", "--add-exports")
)
JAVA_MAIN_FLAGS = ("-jar", "-m", "--module")
JAVA_CLASS = r"([a-z_]\w*\.)*[A-Z][\w$]*(\.java)?"
# For each interpreter: the flags that take a value, and those after which no script follows.
INTERPRETERS: dict[str, tuple[frozenset[str], frozenset[str]]] = {
    "python": (frozenset(("-W", "-X")), frozenset("c")),
    "node": (NODE_VALUE_FLAGS, frozenset(("e", "p", "--eval", "--print"))),
    "bun": (NODE_VALUE_FLAGS, frozenset(("e", "--eval"))),
    "deno": (frozenset(("--config",)), frozenset(("eval",))),
    "java": (JAVA_VALUE_FLAGS, frozenset()),
    "ruby": (frozenset(("-I", "-r")), frozenset("e")),
    "perl": (frozenset(("-I",)), frozenset("eE")),
    "php": (frozenset(("-d", "-c")), frozenset("r")),
    **{shell: (frozenset(("-o", "-O", "--rcfile", "--init-file")), frozenset("c")) for shell in SHELLS},
}
GENERIC_STEMS = frozenset(("index", "main", "cli", "__main__"))
GENERIC_FOLDERS = frozenset(("dist", "build", "bin", "lib", "src", "out", ".", "..", ""))
LONGEST_LABEL = 60
SYSTEM_SERVICE, PRIVATE_BUS = "system service", "private message bus"  # signatures


class Program(Struct, frozen=True):
    label: str
    names: tuple[str, ...]  # short names, then full paths; never other arguments
    arguments: tuple[str, ...]
    signatures: tuple[Signature, ...]  # all that match; the first decides
    is_interactive_shell: bool
    script: str | None = None  # or module, where it is an interpreter
    inline_text: str | None = None  # what a shell was given with -c
    hides_its_script: bool = False  # Java's main class is named in an @file, which is not read

    @property
    def signature(self) -> Signature | None:
        return self.signatures[0] if self.signatures else None

    @property
    def role(self) -> Role | None:
        return self.signatures[0].role if self.signatures else None


class Catalog:
    """Signatures, indexed. Earlier ones win."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._signatures = signatures
        self._exact: dict[str, list[int]] = {}
        self._globs: list[tuple[str, str, int]] = []
        for rank, signature in enumerate(signatures):
            for pattern in (program.lower() for program in signature.programs or (signature.name,)):
                if "*" in pattern or "?" in pattern:
                    self._globs.append((pattern, longest_literal(pattern), rank))
                else:
                    self._exact.setdefault(pattern, []).append(rank)
        self._ranks_of = lru_cache(4096)(self._ranks_of_name)
        self._identify = lru_cache(4096)(self._build)

    def identify(self, comm: str, identity: Identity | None) -> Program:
        return self._identify(comm, identity.argv or (), identity.exe) if identity else self._identify(comm, (), None)

    def _ranks_of_name(self, name: str) -> list[int]:
        # A path matches only a pattern with a slash: a folder's name says nothing about the program in it.
        is_path = name.startswith("/")
        # fnmatch compiles each pattern that it is given, which a short command has no time for.
        likely = (
            (glob, rank) for glob, literal, rank in self._globs if literal in name and ("/" in glob or not is_path)
        )
        return [*self._exact.get(name, ()), *(rank for glob, rank in likely if fnmatchcase(name, glob))]

    def _is_a_namesake(self, rank: int, names: tuple[str, ...], script: str, folder: str | None) -> bool:
        """People give their own scripts and folders the names of well-known programs: ./env, karma/main.py."""
        signature = self._signatures[rank]
        if not signature.is_built_in or signature.role not in NEEDS_ITS_REAL_NAME:
            return False
        is_installed = "/bin/" in script and (script.startswith("/usr/") or SHELLS.isdisjoint(names))
        if signature.role in PLUMBING_ROLES and not is_installed:
            return True
        return not any(rank in self._ranks_of(name.lower()) for name in names if name != folder)

    def _build(self, comm: str, argv: tuple[str, ...], exe: str | None) -> Program:
        has_title = len(argv) == 1 and argv[0] != exe and " " in argv[0]  # it overwrote its arguments with one string
        words = argv[0].split() if has_title else list(argv)
        command = _basename(words[0]).lstrip("-").rstrip(":") if words else ""
        interpreter = command.lower().rstrip("0123456789.").replace("nodejs", "node").replace("pypy", "python")
        script = _script_of(interpreter, words[1:])
        package = _package_of(script) if script else None
        short_names = (comm, command, _basename(exe or ""), _basename(script or ""), package)
        paths = (path for path in (exe, script) if path and path.startswith("/"))
        names = tuple(dict.fromkeys(name for name in (*short_names, *paths) if name))
        ranks = sorted({rank for name in names for rank in self._ranks_of(name.lower())})
        if script and "node_modules/" not in script and "-m" not in words:
            ranks = [rank for rank in ranks if not self._is_a_namesake(rank, names, script, package)]
        flags = words[1 : words.index(script, 1)] if script else []
        signatures = tuple(
            signature
            for signature in map(self._signatures.__getitem__, ranks)
            if _each_matches(signature.arguments, words[1:]) and _each_matches(signature.flags, flags)
        )
        label = _label(command or comm, script, package, "-m" in words)
        is_interactive = command in SHELLS and all(
            word in ("-i", "-l", "-il") or word[:2] == "--" for word in words[1:]
        )
        text = _inline_text(words[1:]) if command in SHELLS and script is None else None
        # People know a job by its @file, so patterns match that. Signatures do not: it is no program.
        own_words = flags if script else words[1:]
        files = [f"@{_basename(word[1:])}" for word in own_words if interpreter == "java" and word.startswith("@")]
        hides_script = bool(files) and script is None
        label = (f"{label} {files[-1]}" if hides_script else label)[:LONGEST_LABEL] or "(unnamed)"
        return Program(
            label, (*names, *files), tuple(words[1:]), signatures, is_interactive, script, text, hides_script
        )


def is_private_bus(program: Program, held: Sequence[Descriptor]) -> bool:
    """A test starts dbus-daemon just as some desktops do, but a desktop's bus is never without a client."""
    if [each.name for each in program.signatures[:2]] != [SYSTEM_SERVICE, PRIVATE_BUS]:
        return False
    listeners = [one for one in held if one.listening]
    is_the_systems = any("system" in argument for argument in program.arguments)  # or systemd's
    return bool(listeners) and not is_the_systems and not any(one.client_inodes for one in listeners)


def _each_matches(patterns: tuple[str, ...], words: list[str]) -> bool:
    return all(any(fnmatchcase(word, pattern) for word in words) for pattern in patterns)


def _inline_text(arguments: list[str]) -> str | None:
    after_flag = dropwhile(lambda word: not (word[:1] == "-" and word[1:].isalpha() and "c" in word), arguments)
    return next((word for word in after_flag if not word.startswith("-")), None)


def _basename(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _script_of(interpreter: str, arguments: list[str]) -> str | None:
    """The script, module or main class that an interpreter runs."""
    if interpreter not in INTERPRETERS:
        return None
    value_flags, inline_flags = INTERPRETERS[interpreter]
    remaining, may_be_named = iter(arguments), False
    for argument in remaining:
        is_short_flags = argument[:1] == "-" and argument[1:].isalpha()
        if argument in value_flags:
            next(remaining, None)
        elif argument.partition("=")[0] in inline_flags or (is_short_flags and inline_flags & set(argument)):
            return None
        elif interpreter == "java" and argument in JAVA_MAIN_FLAGS:
            may_be_named = False
        elif interpreter == "java" and argument.startswith("@"):
            may_be_named = True  # if that file names the main class, the words after it are the program's own
        elif not argument.startswith(("-", "(")) and argument != "run":
            return None if may_be_named and not re.fullmatch(JAVA_CLASS, argument) else argument
    return None


def _package_of(script: str) -> str | None:
    """The npm package that holds a script, or the project folder of one with a name like index.js."""
    if "node_modules/" in script:
        parts = script.rpartition("node_modules/")[2].split("/")
        return None if parts[0] == ".bin" else "/".join(parts[: 2 if parts[0].startswith("@") else 1])
    *folders, name = script.split("/")
    if name.partition(".")[0] in GENERIC_STEMS:
        return next((folder for folder in reversed(folders) if folder not in GENERIC_FOLDERS), None)
    return None


def _label(command: str, script: str | None, package: str | None, may_be_module: bool) -> str:
    if script is None:
        return command
    name = _basename(script)
    if package and "node_modules/" in script:
        return package.rpartition("/")[2]
    if package:
        return f"{command} {package}/{name}"
    if may_be_module and not name.endswith(".py") and "/" not in script:
        return f"{command} -m {name}"
    return f"{command} {name}" if "." in name else name


@lru_cache(32)
def catalog_of(signatures: tuple[Signature, ...]) -> Catalog:
    return Catalog(signatures)
