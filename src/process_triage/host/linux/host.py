"""The host on Linux."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from process_triage.host.linux import (
    any_path,
    capabilities,
    details,
    files,
    holders,
    identity,
    liveness,
    named_files,
    path_users,
    procfs,
    runtimes,
    sockets,
    systemd,
    tails,
)
from process_triage.host.linux.run_marker import process_table_id
from process_triage.host.linux.scan import LinuxScan
from process_triage.model.snapshot import Process

if TYPE_CHECKING:
    from process_triage.model.usage import Capacity, Usage


def read_capacity() -> "Capacity":
    from process_triage.host.linux import usage  # noqa: PLC0415 - a plan does not need it

    return usage.read_capacity()


def read_usage(processes: Iterable[Process]) -> "dict[int, Usage]":
    from process_triage.host.linux import usage  # noqa: PLC0415 - nor this

    return usage.read_usage(processes)


class LinuxHost:
    machine = staticmethod(procfs.read_machine)
    name = staticmethod(procfs.host_name)
    boot_id = staticmethod(procfs.boot_id)
    process_table_id = staticmethod(process_table_id)
    uptime_s = staticmethod(procfs.uptime_s)
    precise_uptime_s = staticmethod(procfs.precise_uptime_s)
    capabilities = staticmethod(capabilities.check_all)
    file_rights_of = staticmethod(files.file_rights_of)

    scan = staticmethod(LinuxScan)
    pids = staticmethod(procfs.list_pids)

    process = staticmethod(procfs.read_process)
    process_of_thread = staticmethod(identity.process_of_thread)
    identities = staticmethod(identity.read_identities)
    uid = staticmethod(identity.read_uid)
    environment = staticmethod(identity.read_environment)
    output_channels = staticmethod(holders.output_channels)
    unit_main_pids = staticmethod(systemd.main_pids)

    runtime = staticmethod(runtimes.read_runtime)
    threads = staticmethod(runtimes.read_threads)
    source = staticmethod(runtimes.read_source)

    descriptors = staticmethod(tails.descriptors_of)
    locate_output = staticmethod(tails.locate)
    locate_open_file = staticmethod(tails.locate_open_file)
    locate_named_file = staticmethod(named_files.locate)
    read_named_file = staticmethod(named_files.read)
    list_named_files = staticmethod(named_files.list_matching)
    read_excerpt = staticmethod(tails.read_excerpt)
    read_output = staticmethod(tails.read_output)

    listeners = staticmethod(holders.find_listeners)
    listening_ports = staticmethod(sockets.listening_ports)
    path_users = staticmethod(path_users.find_path_users)
    real_path = staticmethod(any_path.real_path)
    kind_at = staticmethod(any_path.kind_at)
    ports_of = staticmethod(holders.find_ports)
    holders = staticmethod(holders.find_holders)

    capacity = staticmethod(read_capacity)
    usage = staticmethod(read_usage)
    shares_kb = staticmethod(details.read_shares_kb)

    find = staticmethod(liveness.find)
    is_alive = staticmethod(liveness.is_alive)
    is_stopped = staticmethod(liveness.is_stopped)
    is_throttled = staticmethod(liveness.is_throttled)
    exit_code = staticmethod(liveness.exit_code)
    wait_for_end = staticmethod(liveness.wait_for_end)
