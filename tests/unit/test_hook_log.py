from process_triage.store import hook_files


def test_the_log_stays_bounded_and_keeps_the_newest_whole_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    for number in range(200):
        hook_files.log(f"{number} {'x' * 1000}")
    text = (tmp_path / "pt-exit-hook.log").read_text()
    numbers = [int(line.split()[1]) for line in text.splitlines()]
    assert len(text) <= hook_files.LONGEST_LOG_BYTES
    assert numbers == list(range(200 - len(numbers), 200))
    assert len(numbers) > 20
