"""The host on Linux."""

from typing import TYPE_CHECKING

from process_triage.host.linux import any_path, details, files, holders, identity, procfs, sockets, systemd
from process_triage.host.linux.run_marker import process_table_id
from process_triage.host.linux.scan import LinuxScan

if TYPE_CHECKING:
    from process_triage.host.linux.beyond_plans import BeyondPlans as _LoadedOnDemand
else:

    class _LoadedOnDemand:
        def __getattr__(self, name: str) -> object:
            from process_triage.host.linux.beyond_plans import BeyondPlans  # noqa: PLC0415 - a plan must start quickly

            return getattr(BeyondPlans, name)


class LinuxHost(_LoadedOnDemand):
    machine = staticmethod(procfs.read_machine)
    name = staticmethod(procfs.host_name)
    boot_id = staticmethod(procfs.boot_id)
    process_table_id = staticmethod(process_table_id)
    uptime_s = staticmethod(procfs.uptime_s)
    precise_uptime_s = staticmethod(procfs.precise_uptime_s)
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

    listeners = staticmethod(holders.find_listeners)
    listening_ports = staticmethod(sockets.listening_ports)
    real_path = staticmethod(any_path.real_path)
    kind_at = staticmethod(any_path.kind_at)
    ports_of = staticmethod(holders.find_ports)
    holders = staticmethod(holders.find_holders)

    shares_kb = staticmethod(details.read_shares_kb)
