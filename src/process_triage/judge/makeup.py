"""What a family consists of: which members do its work, what kind of program they are, and where their lines lead."""

from fnmatch import fnmatchcase
from functools import cached_property
from posixpath import normpath

from process_triage.judge import scripts
from process_triage.judge.families import Family, Plumbing
from process_triage.judge.launchers import Origin
from process_triage.judge.programs import DISPOSABLE_ROLES, ONE_CLIENT_ROLES, PLUMBING_ROLES, Program
from process_triage.judge.view import View
from process_triage.model.snapshot import FIRST_FOLDER, Descriptor

DRIVER_ARGUMENTS = ("--remote-debugging-pipe*", "--remote-debugging-port=0", "-juggler-pipe", "*/rust_mozprofile*")
WRAPPERS_WITH_A_NEXT_STEP = ("package runner", "stopwatch")  # a further script; a report
SERVING_ARGUMENTS = ("--input-format*", "*acp", "mcp*", "app-server", "serve", "--stdio")
RUNS_ANY_CODE = ("watcher", "test_runner", "worker")
BUILD_FOLDERS = frozenset(
    ("dist", "build", "out", "public", "site", "_site", "_build", "html", "target", "www", "htmlcov", "coverage")
)


def is_dead_line(end: Descriptor | None) -> bool:
    return end is not None and end.kind in ("pipe", "unix", "terminal") and end.far_end == "dead"


def _is_dead_pipe(end: Descriptor | None) -> bool:
    return end is not None and end.kind != "terminal" and is_dead_line(end)


def _takes_requests(program: Program) -> bool:
    """An agent that has its task in its arguments needs no client. Nor does a deploy script named after a server."""
    if program.role != "agent":
        return program.role == "stdio_server" and not (program.script or "").endswith(".sh")
    words = [word for word in program.arguments if word != program.script]
    is_told_to_serve = any(fnmatchcase(word, pattern) for pattern in SERVING_ARGUMENTS for word in words)
    return is_told_to_serve or all(word.startswith("-") for word in words)


class Makeup:
    def __init__(self, view: View, family: Family, origin: Origin) -> None:
        self._view, self._family, self._origin = view, family, origin
        self._plumbing = Plumbing(view, family)
        self.living = [pid for pid in family.members if not view.table[pid].is_zombie]

    @cached_property
    def principals(self) -> list[int]:
        """Its members without helpers, and without wrappers and shells that only wait for their last command."""
        return [pid for pid in self.living if not self._only_assists(pid)]

    def _only_assists(self, pid: int) -> bool:
        view, role = self._view, self._view.program(pid).role
        children = view.living_children(pid)
        if role != "shell":
            return role == "helper" or (role == "wrapper" and bool(children))
        text, is_copy = view.shell_text(pid), view.table[pid].forked_without_exec
        commands = [below for child in children for below in self._past_shell_copies(child)]
        return bool(text and commands) and all(self._is_last_command(text or "", pid, is_copy) for pid in commands)

    def _past_shell_copies(self, pid: int) -> list[int]:
        """A shell function in a pipeline runs its command from one more copy of the shell."""
        is_copy = self._view.program(pid).role == "shell" and self._view.table[pid].forked_without_exec
        return (is_copy and self._view.living_children(pid)) or [pid]

    def _is_last_command(self, text: str, pid: int, in_background: bool) -> bool:
        program = self._view.program(pid)
        if self._is_filter(pid) and any(
            self._view.program_named(word).role not in PLUMBING_ROLES for word in scripts.other_commands(text)
        ):
            return False  # a function or a sourced file may run the same `sleep` or `tail`

        def names_it(word: str) -> bool:
            named = self._view.program_named(word)
            return named.label in program.names or (
                named.signature is not None and named.signature == program.signature
            )

        ends_here = scripts.ends_with(text, names_it, program.arguments, in_background=in_background)
        # A copy of the shell may also be one stage of the pipeline that the text ends with.
        return ends_here or (
            in_background and scripts.ends_with(text, names_it, program.arguments, in_background=False)
        )

    def _with_descendants(self, pids: set[int]) -> set[int]:
        found = set(pids)
        for pid in self.living:  # parents come first
            if self._view.table[pid].ppid in found:
                found.add(pid)
        return found

    def output_is_dead(self, pid: int) -> bool:
        """Nobody can read its stdout. An ended launcher's task file has no reader; /dev/null never had one."""
        output = self._plumbing.final_output(pid)
        if output is None or output.kind != "file":
            return is_dead_line(output)
        return output.far_end == "dead" or (self._origin.has_ended and self._is_task_output(output))

    @property
    def has_redirected_all(self) -> bool:
        """As in `ssh host 'job >log 2>&1'`, whose shell alone keeps the connection's pipes."""
        streams = [self._view.stdio(pid, fd) for pid in self.principals for fd in (1, 2)]
        return bool(streams) and all(end and end.kind in ("file", "null") and end.far_end != "dead" for end in streams)

    @cached_property
    def is_only_filters(self) -> bool:
        signatures = (self._view.program(pid).signature for pid in self.living)
        has_next_step = any(signature and signature.name in WRAPPERS_WITH_A_NEXT_STEP for signature in signatures)
        return bool(self.principals) and all(map(self._is_filter, self.principals)) and not has_next_step

    def _is_filter(self, pid: int) -> bool:
        return self._view.program(pid).role == "filter" and self._view.program(pid).script is None

    def filters_have_no_reader(self, *, burn_cpu: bool) -> bool:
        def has_no_reader(pid: int) -> bool:
            output = self._plumbing.final_output(pid)
            has_launcher = bool(self._origin.chain) and not self._origin.has_ended
            if output and output.kind == "file" and (has_launcher or output.readable):
                return False  # whoever made the file can go on reading it, though it has no name
            return self.output_is_dead(pid) or (burn_cpu and output is not None and output.kind == "null")

        return self.is_only_filters and all(map(has_no_reader, self.principals))

    @cached_property
    def serves_one_client(self) -> bool:
        """It consists of programs that work only for whoever started them, with the filters that they run."""
        roles = {self._view.program(pid).role for pid in self.principals if not self._is_filter(pid)}
        return bool(roles) and roles <= ONE_CLIENT_ROLES

    @cached_property
    def servers_have_no_client(self) -> bool:
        if not self.serves_one_client:
            return False
        cut_off = self._with_descendants(set(filter(self._has_lost_its_client, self.principals)))
        return all(pid in cut_off or (self._is_filter(pid) and self.output_is_dead(pid)) for pid in self.principals)

    def _has_lost_its_client(self, pid: int) -> bool:
        view, program = self._view, self._view.program(pid)
        has_no_reader = is_dead_line(self._plumbing.final_output(pid))
        has_dead_channel = any(is_dead_line(held) and held.kind != "terminal" for held in view.descriptors(pid)[3:])
        if program.role == "worker":
            return has_no_reader or has_dead_channel
        if program.role == "browser":
            is_driven = any(fnmatchcase(word, mark) for mark in DRIVER_ARGUMENTS for word in program.arguments)
            return is_driven and (has_no_reader or has_dead_channel or is_dead_line(view.stdio(pid, 2)))
        # Behind a wrapper its own stdin may be a live pipe from that wrapper.
        inputs = (view.stdio(pid, 0), view.stdio(self._family.top, 0))
        has_no_client = _is_dead_pipe(self._plumbing.final_output(pid)) and any(map(_is_dead_pipe, inputs))
        return has_no_client and _takes_requests(program)

    @cached_property
    def tools(self) -> frozenset[int]:
        """The members that make up a disposable tool, if the family is nothing more than that."""
        view = self._view
        tools = {
            pid for pid in self.principals if view.program(pid).role in DISPOSABLE_ROLES and self._is_at_its_job(pid)
        }
        executables = {view.identity(pid).exe for pid in tools} - {None}
        parts = {pid for pid in self._with_descendants(tools) if view.identity(pid).exe in executables}
        parts |= self._with_descendants({pid for pid in tools if view.program(pid).role in RUNS_ANY_CODE})
        is_whole = all(pid in tools or pid in parts or self._is_filter(pid) for pid in self.principals)
        return frozenset(self.living if tools and is_whole else ())

    def _is_at_its_job(self, pid: int) -> bool:
        """A dev server that listens nowhere is running a build."""
        view = self._view
        listens = (held.listening for member in view.tree(pid) for held in view.descriptors(member))
        return view.program(pid).role != "dev_server" or any(listens)

    @cached_property
    def is_task(self) -> bool:
        """A command that the launcher ran and kept track of, as opposed to one that a command put in the background."""
        view, top = self._view, self._family.top
        output, stdin = view.stdio(top, 1), view.stdio(top, 0)
        has_detached_itself = view.table[top].forked_without_exec
        if has_detached_itself or not (view.table[top].leads_session and output and self._is_task_output(output)):
            return False
        if output.kind == "file":
            return output.far_end == "live"
        # Any detached child may inherit a task's pipe or terminal, but is not the launcher's own shell.
        return view.shell_text(top) is not None and stdin is not None and stdin.kind in ("null", "terminal")

    @property
    def unread_terminal(self) -> Descriptor | None:
        """One that an ended launcher opened for this task. Its later commands may hold it open, but never read it."""
        top = self._family.top
        output = self._view.stdio(top, 1)
        is_launchers = self._origin.has_ended and self.is_task and self._view.wrapped_command(top) is not None
        return output if is_launchers and output and output.kind == "terminal" else None

    def _is_task_output(self, output: Descriptor) -> bool:
        where = output.path if output.kind == "file" else "pipe" if output.kind == "unix" else output.kind
        return any(fnmatchcase(where, each) for mark in self._origin.marks[:1] for each in mark.launcher.task_outputs)

    @cached_property
    def is_launchers_server(self) -> bool:
        """The launcher started it directly, not from a shell command, and spoke to it over stdin and stdout."""
        view, top = self._view, self._view.table[self._family.top]
        mark = next((mark for mark in self._origin.marks[:1] if mark.launcher.starts_stdio_servers), None)
        lines = (view.stdio(top.pid, 0), view.stdio(top.pid, 1))
        if mark is None or not all(map(_is_dead_pipe, lines)):
            return False
        environment = view.identity(top.pid).environment or {}
        if any(name in environment for name in mark.launcher.command_variables) or self._has_a_script_left():
            return False
        # Launchers give each shell command a session of its own.
        return top.pgid in mark.pids or top.sid in mark.pids or (top.sid in view.table and top.pgid != top.sid)

    def _has_a_script_left(self) -> bool:
        return any(self._view.program(pid).role == "shell" for pid in self.principals)

    @cached_property
    def project_is_gone(self) -> bool:
        """Its folder was deleted and not made again, and it names no other."""
        view = self._view
        for pid in self.principals:
            identity, program = view.identity(pid), view.program(pid)
            folder = identity.cwd or ""
            # A build deletes its output folder first, and makes it again when it is done.
            if not identity.cwd_is_deleted or identity.cwd_was_remade or BUILD_FOLDERS & set(folder.split("/")[-2:]):
                return False
            if program.role == "test_runner" and (identity.environment or {}).get(FIRST_FOLDER, folder) != folder:
                return False  # a test may have moved it into a temporary folder
            entry_point = None if program.signature and program.signature.flags else program.script
            values = (word.rpartition("=")[2] for word in program.arguments if word != entry_point)
            outside = (value for value in values if value.startswith(("/", "~", "..")))
            if identity.argv_is_cut or any(not f"{normpath(value)}/".startswith(f"{folder}/") for value in outside):
                return False
        return bool(self.principals)
