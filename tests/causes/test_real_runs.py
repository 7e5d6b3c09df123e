def test_the_airlines_payment_fault_is_one_group_and_other_faults_stay_apart(real_runs):
    groups = real_runs.read("/v1/failures", agent_id="airline", kind="tool_error")["groups"]
    first = groups[0]
    assert (first["events"], first["sessions"], first["tool"]) == (24, 13, "book_reservation")
    assert first["title"] == "Error: payment amount does not add up, total price is <n>, but paid <n>"
    assert sorted(one["title"] for one in groups[1:] if one["tool"] == "book_reservation") == [
        "Error: not enough balance in payment method <id>",
        "Error: not enough seats on flight <id>",
        "Error: payment method <id> not found",
    ]
    (unanswered,) = real_runs.read("/v1/failures", kind="unanswered_call")["groups"]
    assert unanswered["events"] == 1


def test_booking_explains_the_airlines_rewards(real_runs):
    found = real_runs.read("/v1/explain", measure="reward", agent_id="airline")["findings"]
    (booking,) = [one for one in found if one["filters"].get("tool") == "book_reservation"]
    assert (booking["sessions"], round(booking["avg"], 2), round(booking["rest_avg"], 2)) == (24, 0.04, 0.47)
    assert [len(real_runs.sessions(**one["filters"])) for one in found] == [one["sessions"] for one in found]
