"""The language runtime in a process, and what reading its stacks has to know."""

from typing import Literal

from msgspec import Struct

# As the system sees a thread: on a lock or condition in memory; on a timer, a child or events; or on anything else.
Sleep = Literal["lock", "rest", "other"]


class Runtime(Struct, frozen=True):
    language: Literal["python", "java"]
    owner: tuple[int, int]  # its uid and gid
    why_not_attach: str | None = None  # a clause, for a JVM that attaching could harm or cannot reach
    own_jcmd: str | None = None  # beside its program, where that is safe to run


class SystemThread(Struct, frozen=True):
    thread_id: int  # in pt's PID namespace
    sleep: Sleep | None  # None if it runs, or that is hidden
