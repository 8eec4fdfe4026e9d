"""The half of the Linux host that a plan never calls."""

from process_triage.host.linux import capabilities, liveness, named_files, path_users, runtimes, tails, usage


class BeyondPlans:
    capabilities = staticmethod(capabilities.check_all)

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
    path_users = staticmethod(path_users.find_path_users)

    capacity = staticmethod(usage.read_capacity)
    usage = staticmethod(usage.read_usage)

    find = staticmethod(liveness.find)
    is_alive = staticmethod(liveness.is_alive)
    is_stopped = staticmethod(liveness.is_stopped)
    is_throttled = staticmethod(liveness.is_throttled)
    exit_code = staticmethod(liveness.exit_code)
    wait_for_end = staticmethod(liveness.wait_for_end)
