"""One incident or look-alike for each rule of the diagnosis. `make incidents` plays and scores them all."""

import pytest

from tests.incidents.playing import play_once
from tests.incidents.prepared import find_program
from tests.incidents.scenes import SCENES
from tests.support import sandbox

INCIDENTS = (
    "curl_on_silent_dns",
    "curl_in_a_connect_that_never_completes",
    "git_fetch_from_a_silent_daemon",
    "client_with_an_idle_redis_and_a_hung_call",
    "gunicorn_on_a_unix_socket_and_a_silent_upstream",
    "gunicorn_calling_itself",
    "one_thread_server_stuck_in_a_handler",
    "nginx_before_a_dead_upstream",
    "nginx_out_of_descriptors",
    "redis_on_a_full_disk",
    "psql_on_a_table_lock",
    "sqlite_writer_behind_a_writer",
    "capture_of_a_script_that_left_a_daemon",
    "backup_into_a_fifo_without_a_reader",
    "process_pool_with_one_hung_task",
    "restart_script_on_a_taken_port",
    "python_deadlock_beside_a_metrics_thread",
)
HEALTHY = (
    "gunicorn_with_one_route_in_ten_failing",
    "nginx_whose_clients_fail_to_log_in",
    "perl_server_with_an_accept_lock",
    "redis_worker_in_blpop",
    "seq_before_a_slow_read_loop",
)


@pytest.mark.parametrize("name", INCIDENTS + HEALTHY)
def test_the_written_cause_is_told(name):
    missing = [f"{need} is not installed" for need in SCENES[name].needs if not find_program(need)]
    if reason := sandbox.unavailable_reason() or ", ".join(missing):
        pytest.skip(reason)
    assert not play_once(name).faults
