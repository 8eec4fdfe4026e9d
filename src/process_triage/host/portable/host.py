"""The host on psutil."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

import psutil

from process_triage.host.interface import checked
from process_triage.host.portable import clock, files, identity, logs, sockets, table
from process_triage.host.portable.scan import PortableScan, read_shares_kb
from process_triage.model.replies import Capability
from process_triage.model.runtime import Runtime, SystemThread
from process_triage.model.snapshot import Holder, Machine, Process
from process_triage.model.usage import Amount, Capacity, Usage

PYTHON_PROGRAM = re.compile(r"python[\d.]*[a-z]{0,2}", re.IGNORECASE)
LONGEST_SOURCE_BYTES = 4 << 20
UNKNOWN = Amount(None, None)


class PortableHost:
    machine = staticmethod(table.read_machine)
    name = staticmethod(table.host_name)
    boot_id = staticmethod(clock.boot_id)
    process_table_id = staticmethod(clock.process_table_id)
    uptime_s = precise_uptime_s = staticmethod(clock.now_s)
    file_rights_of = staticmethod(files.file_rights_of)

    scan = staticmethod(PortableScan)
    pids = staticmethod(table.pids)

    process = staticmethod(table.read_process)
    identities = staticmethod(identity.read_identities)
    uid = staticmethod(identity.read_uid)
    environment = staticmethod(identity.read_environment)

    descriptors = staticmethod(files.descriptors_of)
    locate_output = staticmethod(logs.locate)
    locate_open_file = staticmethod(logs.locate_open_file)
    locate_named_file = staticmethod(logs.locate_named_file)
    read_named_file = staticmethod(logs.read_named_file)
    list_named_files = staticmethod(logs.list_named_files)
    read_excerpt = staticmethod(logs.read_excerpt)
    read_output = staticmethod(logs.read_output)

    listeners = staticmethod(sockets.find_listeners)
    listening_ports = staticmethod(sockets.listening_ports)
    ports_of = staticmethod(sockets.find_ports)
    path_users = staticmethod(files.find_path_users)
    real_path = staticmethod(files.real_path)
    kind_at = staticmethod(files.kind_at)

    shares_kb = staticmethod(read_shares_kb)

    find = staticmethod(table.find)
    is_alive = staticmethod(table.is_alive)
    is_stopped = staticmethod(table.is_stopped)
    is_throttled = staticmethod(table.is_throttled)
    wait_for_end = staticmethod(table.wait_for_end)

    def capabilities(self, machine: Machine) -> Iterator[Capability]:
        yield Capability(
            "host",
            "limited",
            "portable: pipes, waits and ignored signals are hidden, so only what pt run left is marked kill",
            "Start agents and tests with pt run. End the rest with pt kill --started-by NAME.",
        )
        yield checked(
            "other_users",
            machine.observer_uid == 0,
            "every user's processes can be read and signalled",
            "only your own processes can be read in full",
            "For other users' processes, run pt as root.",
        )

    def holders(self, pids: Iterable[int], inodes: Collection[int]) -> dict[int, tuple[Holder, ...]]:
        return sockets.SocketTable().holders(pids, inodes)

    def capacity(self) -> Capacity:
        memory, swap = psutil.virtual_memory(), table.or_none(psutil.swap_memory)
        taken = Amount(memory.total - memory.available, memory.total)
        return Capacity(taken, Amount(swap.used, swap.total) if swap else UNKNOWN, UNKNOWN, UNKNOWN, None, None)

    def runtime(self, process: Process) -> Runtime | None:
        name = os.path.basename(table.ask(process.pid, psutil.Process.exe) or "")
        owner = table.ask(process.pid, lambda handle: (handle.uids().effective, handle.gids().effective))
        if owner and name == "java":
            return Runtime("java", owner, "this system does not show whether it would survive jcmd's SIGQUIT")
        return Runtime("python", owner) if owner and PYTHON_PROGRAM.fullmatch(name) else None

    def source(self, process: Process, path: str) -> list[str]:
        return (logs.read_named_file(process, path, LONGEST_SOURCE_BYTES) or "").split("\n")

    # psutil cannot tell these.

    def usage(self, processes: Iterable[Process]) -> dict[int, Usage]:
        return {}

    def threads(self, process: Process) -> dict[int, SystemThread]:
        return {}

    def unit_main_pids(self, cgroups: Collection[str]) -> dict[str, int]:
        return {}

    def output_channels(self, pid: int) -> set[int]:
        return set()

    def process_of_thread(self, thread_id: int) -> None:
        return None

    def exit_code(self, start_id: str) -> None:
        return None
