"""What systemd's names for cgroups tell."""

import re


def manager_uid(cgroup: str) -> int | None:
    """The user whose own manager runs a unit. None for the system's."""
    match = re.search(r"/user@([0-9]{1,10})\.service/", cgroup)  # a user can name only what lies below the first
    return int(match[1]) if match else None
