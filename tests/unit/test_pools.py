"""The pools that a test cannot fill on a real machine."""

from msgspec.structs import replace

from process_triage.judge.pools import Pools
from process_triage.judge.pressure import top_holders
from process_triage.model.snapshot import Process
from process_triage.model.units import BYTES_PER_MB as MB
from process_triage.model.usage import Amount, Capacity, DeletedFile, Usage

ROOMY = Capacity(Amount(MB, 100 * MB), Amount(0, 0), Amount(10, 10**9), Amount(10, 10**6), 1000, 100)
MODEST = Usage(1000, 0, None, (), 1024, 3)


def pools_of(usage, capacity=ROOMY):
    table = {
        pid: Process(pid, 1, pid, pid, "app", "S", 1, 0, 0, 0, 0, MB, 0, 0, 0, 0, False, False, False) for pid in usage
    }
    return Pools(capacity, table, usage, 99, {})


def headline(pools, name):
    return next((pool for pool in pools.headlines() if pool.name == name), None)


def test_swap_shows_only_where_there_is_some():
    usage = {2: replace(MODEST, swap_bytes=70 * MB), 3: MODEST}
    assert headline(pools_of(usage), "swap") is None
    pools = pools_of(usage, replace(ROOMY, swap_bytes=Amount(95 * MB, 100 * MB)))
    swap = headline(pools, "swap")
    assert (swap.share, top_holders(pools, swap)) == (0.95, [(2, 70, None)])


def test_the_machines_table_of_open_files_leads_when_it_is_the_fullest():
    pools = pools_of({2: MODEST, 3: replace(MODEST, descriptors=500)}, replace(ROOMY, open_files=Amount(990, 1000)))
    full = headline(pools, "descriptors")
    assert (full.scope, top_holders(pools, full)[0]) == ("the machine", (3, 500, None))


def test_a_roomy_file_system_does_not_hide_a_full_one():
    def holding(size_mb, where, free_mb):
        return replace(MODEST, deleted_files=(DeletedFile((0, size_mb), "log", size_mb * MB, where, free_mb * MB),))

    full = headline(pools_of({2: holding(95, "/var", 5), 3: holding(500, "/home", 9000)}), "deleted_files")
    assert (full.used, full.limit, full.scope) == (95, 100, "the file system at /var")
    both = headline(pools_of({2: holding(95, "/var", 405), 3: holding(500, "/home", 9000)}), "deleted_files")
    assert (both.used, both.limit) == (595, 10_000)


def test_what_cannot_be_read_is_not_zero():
    unknown = Amount(None, None)
    pools = pools_of({2: replace(MODEST, descriptors=None)}, Capacity(unknown, unknown, unknown, unknown, None, None))
    assert [headline(pools, name).used for name in ("memory", "descriptors", "processes")] == [None, None, None]
    assert headline(pools, "deleted_files").limit is None
