"""A process that waits for a FUSE or network mount."""

from collections.abc import Sequence

from process_triage.judge.stuck.drafts import Draft, Follow, behind, sleeps
from process_triage.judge.stuck.waits import Observed, Waiting


def mount_wait(seen: Observed, asleep: Sequence[Waiting], follow: Follow) -> Draft | None:
    """The system may show such a wait as plain sleep."""
    mount = seen.details.mount_wait
    waiting = next((one for one in asleep if mount and one.wait.thread_id == mount.thread_id), None)
    if mount is None or waiting is None:
        return None
    server = mount.server_pid if mount.server_pid in seen.view.table else None
    what = f"the mount {mount.point} ({mount.kind})" if mount.point else "a FUSE or network mount"
    doing = f"waits for an answer from {what}" + (f", which {seen.name_of(server)} serves" if server else "")
    steps = ["Restart the mount's server, or mend the way to it. Until then, even SIGKILL may not end this process."]
    if server:
        steps = [f"Look at the server: pt why {server}", "Ending the server fails every call that waits for it."]
    unseen = []
    if mount.point is None:
        unseen = ["Which mount it is. `findmnt` lists them, except one that was detached with `umount -l`."]
    elif mount.is_inferred:
        unseen = ["Its system call is hidden or names no descriptor, so that mount is only the likeliest."]
    evidence, for_s = sleeps(seen, waiting), seen.rested_s(waiting)
    found = Draft(seen, "disk_wait", "high", doing, evidence, steps, unseen, for_s, server)
    return behind(found, serving) if server and (serving := follow(server)) else found
