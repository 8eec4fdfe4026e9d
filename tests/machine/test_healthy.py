def test_a_healthy_machine_lists_nothing(guest):
    plan = guest.pt("agent", "plan", "--min-age", "0", "--include-root", expect=0)
    assert plan["candidates"] == []
