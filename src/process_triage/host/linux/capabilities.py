"""Which of the kernel's facilities pt can use here. Whatever can do harm is tried only on pt itself."""

import os
from collections.abc import Callable, Iterator

from process_triage.host.interface import checked
from process_triage.host.linux import pidfd, procfs, sockets, waits
from process_triage.host.linux.privileges import CAP_KILL, CAP_SYS_PTRACE, has_capability, yama_scope
from process_triage.model.replies import Capability
from process_triage.model.snapshot import Machine


def _works(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return False
    return True


def can_signal_through_pidfd() -> bool:
    def attempt() -> None:
        handle = pidfd.open_pidfd(os.getpid())
        try:
            pidfd.system_call(pidfd.SEND_SIGNAL_CALL, handle, 0, 0, 0)  # signal 0 only checks
        finally:
            os.close(handle)

    return _works(attempt)


def can_copy_descriptors() -> bool:
    with open(os.devnull, "rb") as file:
        return _works(lambda: os.close(pidfd.copy_descriptor(os.getpid(), file.fileno())))


def can_read(own_file: str) -> bool:
    return bool(procfs.read_small(f"self/{own_file}"))


def has_scheduler_times() -> bool:
    return waits.scheduler_now_s() is not None


def check_all(machine: Machine) -> Iterator[Capability]:
    yield checked(
        "pid_namespace",
        not machine.is_sandboxed,
        "pt is in no container or sandbox",
        "pt sees only this container's or sandbox's processes",
        "Run pt outside it, or share the host's processes: docker run --pid=host, or hostPID in Kubernetes.",
    )
    yield checked(
        "other_users",
        has_capability(CAP_SYS_PTRACE) and has_capability(CAP_KILL),
        "every user's processes can be read and signalled",
        "only your own processes can be read in full",
        "For other users' processes, run pt as root, with CAP_SYS_PTRACE and CAP_KILL.",
    )
    hidepid = procfs.hidepid()
    yield checked(
        "hidepid",
        hidepid is None or has_capability(CAP_SYS_PTRACE),
        "/proc lists every process",
        f"/proc has hidepid={hidepid}, so other users' processes are hidden",
        "Run pt as root, or join the group in /proc's gid= mount option.",
    )
    scope = yama_scope()
    yield checked(
        "yama",
        scope == 0 or (scope < 3 and has_capability(CAP_SYS_PTRACE)),
        "Yama does not keep pt from reading system calls and stacks",
        f"ptrace_scope is {scope}: pipes are checked by reopening them; system calls and stacks are hidden",
        "Run pt as root for stacks and exact waits." if scope < 3 else "Only a reboot lowers ptrace_scope from 3.",
    )
    yield checked(
        "waits",
        "waits" not in machine.hidden_facts,
        "the kernel says what each thread waits for",
        "half blind: what a process waits for is hidden, so a sleeping leak is only review, and pt why cannot say why",
        "Use a kernel that fills in /proc/PID/wchan, or end leaks yourself with pt kill.",
    )
    yield checked(
        "signals",
        "signals" not in machine.hidden_facts,
        "the kernel says which signals each process ignores",
        "half blind: ignored signals are hidden, so a leak cannot be told from a nohup job and is only review",
        "End leaks yourself with pt kill.",
    )
    yield checked(
        "pidfd",
        can_signal_through_pidfd(),
        "signals cannot reach a reused PID",
        "falls back to kill(2), straight after checking the start time",
        "Use Linux 5.3 or later, and allow pidfd_open and pidfd_send_signal in the seccomp profile.",
    )
    yield checked(
        "pidfd_getfd",
        can_copy_descriptors(),
        "pt can copy a descriptor to see whether its pipe is closed, where Yama allows",
        "falls back to reopening pipes; one with O_ASYNC stays unknown",
        "Use Linux 5.6 or later, and allow pidfd_getfd in the seccomp profile.",
    )
    yield checked(
        "netlink",
        sockets.can_dump_unix_sockets(),
        "the peers of Unix sockets can be found",
        "the peers of Unix sockets are unknown, so their holders are never marked kill",
        "Load the unix_diag module, and allow AF_NETLINK sockets.",
    )
    yield checked(
        "idle_time",
        has_scheduler_times(),
        "the kernel says when each thread last ran",
        "idleness is known only by comparing with earlier scans",
        "Run pt now and then, or use a kernel that has /proc/PID/sched.",
    )
    yield checked(
        "io_counters",
        can_read("io"),
        "a busy loop that moves no data can be told from work",
        "a busy loop that moves no data cannot be told from work",
        "Use a kernel with CONFIG_TASK_IO_ACCOUNTING.",
    )
