"""The operating system, behind one interface. Only this package knows which one it is."""

from process_triage.host.interface import Host
from process_triage.host.linux import LinuxHost

HOST: Host = LinuxHost()
