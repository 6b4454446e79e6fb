from pathlib import Path

import pytest

from agent.battery.child import can_train
from tests.support.processes import cli_json

CAN_TRAIN = can_train()


def check_result(result, rounds, cohort, cloudlets=4, trains=CAN_TRAIN):
    costs = [entry["total_cost"] for entry in result["ranked"]]
    assert costs == sorted(costs)
    assert {entry["kind"] for entry in result["ranked"]} == {"charger", "fuel"}
    assert {entry["model_round"] for entry in result["ranked_before"]} == {-1}
    assert {entry["model_round"] for entry in result["ranked"]} == {rounds - 1}
    assert (result["rounds"], result["dropped_messages"], len(result["ledgers"])) == (
        rounds,
        0,
        cloudlets,
    )
    assert [each["cohort_size"] for each in result["round_summaries"]] == [cohort] * rounds
    verdicts = [each["battery_verdict"] for each in result["round_summaries"]]
    assert set(verdicts) <= ({"accepted", "worse"} if trains else {None})
    assert len(result["batteries"]) == 6
    for each in result["batteries"]:
        assert each["report"]["soh"] == pytest.approx(each["true_soh"], abs=0.08)
        assert each["report"]["training"]["updates_sent"] == rounds * trains
    for ledger in result["ledgers"]:
        verdict = cli_json("ledger", "verify", ledger)
        assert (verdict["valid"], verdict["height"], verdict["head"]) == (
            True,
            4 * rounds + 1 if trains else 3 * rounds,
            result["head"],
        )
    assert "after learning" in Path(result["report"]).read_text()
