"""From transactions to visits, on chargers whose clocks are right."""

import pytest
from msgspec.structs import replace

from agent.inputs.ocpp import duty, visits
from agent.inputs.ocpp.config import Connector
from tests.agent.inputs.ocpp.site_bench import (
    CARD,
    CONFIG,
    RAPID,
    SLOW,
    SiteBench,
    event,
    meter,
    start,
    status,
    stop,
    values,
)

HALF_HOUR = [(0, 30, 20)]
# Each is a charge of 20 kWh that flowed from noon for half an hour.
SAME_CHARGE = {
    "bare": [start(0), stop(30, 21_000)],
    "full long before it is unplugged, by the meter": [
        *(start(0), meter(15, 12_000), meter(30, 21_000), meter(45, 21_000)),
        stop(300, 21_000),
    ],
    "standby draw and a rounded register": [
        *(start(0), meter(30, 20_900), meter(45, 20_910), meter(299, 20_910)),
        stop(300, 21_000),
    ],
    "full by its status": [
        *(start(0), status(0, "Charging"), meter(20, 15_000), status(30, "SuspendedEV")),
        *(meter(40, 21_000), status(299, "Finishing"), stop(300, 21_000)),
    ],
    "a pause in the middle": [
        *(start(0), status(10, "SuspendedEVSE"), status(15, "Charging")),
        stop(30, 21_000),
    ],
    "a pause whose end was not reported": [
        *(start(0), status(10, "SuspendedEVSE"), meter(12, 8000), meter(20, 14_000)),
        stop(30, 21_000),
    ],
    "held back at first": [
        *(start(-90), status(-90, "SuspendedEVSE"), meter(-45, 1000), status(0, "Charging")),
        stop(30, 21_000),
    ],
    "readings only in the stop": [
        start(0),
        stop(90, 21_000, transactionData=[values(at, 21_000) for at in (30, 60)]),
    ],
    "samples that count from zero": [start(0), meter(1, 600), meter(29, 19_500), stop(30, 21_000)],
    "samples that count from zero, and a long stay": [
        *(start(-90, 500_000), status(-90, "SuspendedEVSE"), meter(-45, 0), status(0, "Charging")),
        *(meter(30, 20_000), status(30, "SuspendedEV"), meter(45, 20_000), stop(300, 520_000)),
    ],
    "held back at first, by the meter alone": [
        *(start(-90), status(-90, "Charging"), meter(-45, 1000), meter(0, 1010)),
        *(meter(15, 12_000), stop(30, 21_000)),
    ],
    "a register that moves in whole kWh": [start(0), meter(1, 1000), stop(30, 21_000)],
    "samples that are always zero": [
        *(start(0), status(0, "Charging"), meter(10, 0), meter(25, 0)),
        stop(30, 21_000),
    ],
    "a stop with no number": [start(0), meter(9, 5000, number=-1), stop(30, 21_000, number=-1)],
    "available before its stop": [start(0), status(30), stop(30.1, 21_000)],
    "another connector's news": [
        *(start(0), status(5, connector=2), status(6, connector=0)),
        *(meter(7, 99_000, number=None, connector=0), stop(30, 21_000)),
    ],
    "2.0.1 from the power path": [
        event(0, "Started", 0, "Charging", 1000),
        event(30, "Ended", 1, "Idle", 21_000),
    ],
    "2.0.1 from the cable": [
        event(-10, "Started", 0, "EVConnected", 1000),
        event(-1, "Updated", 1, verdict="Accepted"),
        event(0, "Updated", 2, "Charging"),
        event(30, "Updated", 3, "SuspendedEV"),
        event(200, "Ended", 4, "Idle", 21_000),
    ],
    "2.0.1 from the card, with its EVSE and meter later": [
        event(-3, "Started", 0, evse=None, verdict="Accepted"),
        event(-2, "Updated", 1, "EVConnected", evse={"id": 1}),
        event(0, "Updated", 2, "Charging", 1000),
        event(30, "Ended", 3, "Idle", 21_000),
    ],
    "2.0.1 with a second card": [
        event(-2, "Started", 0, "EVConnected", 1000, verdict="Invalid"),
        event(0, "Updated", 1, "Charging", verdict="Accepted"),
        event(9, "Updated", 2, verdict="Invalid"),
        event(30, "Ended", 3, "Idle", 21_000),
    ],
    "2.0.1 with both readings in its end": [
        event(0, "Started", 5, "Charging"),
        event(
            *(30, "Ended", 9),
            meterValue=[
                values(0, 1000, context="Transaction.Begin"),
                values(30, 21_000, context="Transaction.End"),
            ],
        ),
    ],
    "2.0.1 with no closing reading, counting afresh": [
        event(0, "Started", 40, "Charging", 1000),
        event(30, "Updated", 0, "SuspendedEV", 21_000),
        event(50, "Ended", 1),
    ],
}
NO_VISIT = {
    "rejected": [start(0, verdict="Blocked"), stop(1, 1100)],
    "no_energy": [start(0), stop(30, 1000)],
    "no_energy, but for a standby draw": [start(0), meter(300, 1040), stop(600, 1080)],
    "unknown_transaction": [stop(30, 21_000), event(31, "Updated", 3, "Charging", 5)],
    "implausible, from a register of zero": [start(0, 0), stop(30, 910_000)],
    "implausible, running backwards": [start(0), stop(30, 400)],
    "no_meter": [event(0, "Started", 0, "Charging"), event(30, "Ended", 1, "Idle", 21_000)],
    "missed_events": [
        event(0, "Started", 0, "EVConnected", 1000),
        event(90, "Ended", 4, "Idle", 21_000),
    ],
}


@pytest.mark.parametrize("is_killed", [False, True], ids=["", "killed after each"])
@pytest.mark.parametrize("name", SAME_CHARGE)
def test_a_visit_is_when_and_how_much_energy_flowed(site, name, is_killed):
    for message in SAME_CHARGE[name]:
        site.live(message)
        if is_killed:
            site.restart()
    assert (site.visits, site.running, site.status["ignored"]) == (HALF_HOUR, 0, {})
    assert not any(CARD.encode() in (write.value or b"") for write in site.bench.stored)


@pytest.mark.parametrize("name", NO_VISIT)
def test_what_makes_no_visit_is_counted_and_holds_no_port(site, name):
    site.live(*NO_VISIT[name])
    assert (site.visits, site.running) == ([], 0)
    assert site.status["ignored"] == {name.partition(",")[0]: 1}


@pytest.mark.parametrize("stopped_as", [7, 8])
def test_a_repeated_start_is_one_visit_under_either_number(site, stopped_as):
    site.live(start(0))
    site.late(2, start(0), start(0, number=8, verdict="ConcurrentTx"), status(2, "Charging"))
    assert site.running == 1
    site.live(stop(30, 21_000, number=stopped_as))
    assert (site.visits, site.status["ignored"]) == (HALF_HOUR, {"repeated": 2})


def test_a_call_counts_only_once_it_is_answered(site):
    minute, action, call, _ = start(0)
    site.hear(minute, action, call, answer=None)
    site.hear(0.1, action, call, answer=(4, "InternalError", "", {}))
    assert (site.running, site.status["faults"]) == (0, {"call_error": 1})
    site.hear(2, *start(0)[1:])
    site.live(stop(30, 21_000))
    assert site.visits == HALF_HOUR


@pytest.mark.parametrize("name", ["bare", "2.0.1 from the power path"])
@pytest.mark.parametrize("remembered", [1, visits.REMEMBERED_REPORTS])
def test_a_replay_is_not_used_again_even_once_it_is_forgotten(site, monkeypatch, name, remembered):
    monkeypatch.setattr(visits, "REMEMBERED_REPORTS", remembered)
    site.live(*SAME_CHARGE[name])
    site.restart()
    site.late(100, *SAME_CHARGE[name], status(100))
    assert (site.visits, site.running) == (HALF_HOUR, 0)
    assert site.status["ignored"]["repeated"] == (1 if remembered == 1 else 2)


def test_an_old_event_does_not_undo_a_newer_one(site):
    paused = event(10, "Updated", 1, "SuspendedEV")
    site.live(event(0, "Started", 0, "Charging", 1000), paused, event(12, "Updated", 2, "Charging"))
    site.late(13, paused)
    site.live(event(30, "Ended", 3, None, 21_000))
    assert (site.visits, site.status["ignored"]) == (HALF_HOUR, {"repeated": 1})


def test_chargers_and_connectors_are_kept_apart(site):
    site.live(start(0), start(1, 500, number=8, connector=2))
    site.live(start(2, 0), charger="other")
    assert site.running == 3
    site.live(stop(10, 9000, number=-1), stop(20, 5500, number=8), stop(30, 21_000))
    site.live(stop(40, 3000), charger="other")
    assert site.visits == [(1, 20, 5), (0, 30, 20), (2, 40, 3)]
    assert site.status["ignored"] == {"unknown_transaction": 1}


def test_the_stop_of_a_start_that_failed_does_not_end_its_neighbour(site):
    site.live(start(0))
    site.hear(1, *start(1, connector=2)[1:3], answer=(4, "InternalError", "", {}))
    site.live(stop(20, 9000, number=-1), stop(30, 21_000))
    assert (site.visits, site.status["ignored"]) == (HALF_HOUR, {"unknown_transaction": 1})


def test_a_stop_that_was_queued_with_its_start_needs_no_number(site):
    site.late(60, start(0), stop(30, 21_000, number=-1), status(60))
    assert site.visits == HALF_HOUR


def test_a_lost_stop_frees_the_port_at_the_next_news(site):
    site.live(start(0), start(60, 9000, number=8))
    assert (site.running, site.status["ignored"]) == (1, {"never_stopped": 1})
    site.live(status(90))
    assert (site.running, site.status["open_transactions"]) == (0, 1)
    site.duty.context.now += visits.FORGOTTEN_AFTER_S + 1
    site.duty.tick()
    assert (site.status["open_transactions"], site.status["ignored"]) == (0, {"never_stopped": 2})


def test_connectors_go_to_their_bank_and_product(founding):
    connectors = (
        Connector("cp", bank=1),
        Connector("cp", bank=0, connector=2, product="chademo"),
        Connector("new", bank=0, evse=1, connector=1, product="ccs2"),
    )
    site = SiteBench(founding, replace(CONFIG, connectors=connectors), (RAPID, SLOW))
    site.live(start(0), start(0, number=8, connector=2))
    site.live(event(0, "Started", 0, "Charging", 0), charger="new")
    site.live(start(0), stop(30, 9000), charger="stranger")
    placed = [(each.bank, each.product) for each in site.starts]
    assert placed == [(1, None), (0, "chademo"), (0, "ccs2")]
    assert site.status["ignored"] == {"unmapped": 1}


def test_a_bug_costs_one_message_and_logs_no_card(site, monkeypatch, caplog):
    def fail(call, answer):
        raise KeyError(call)

    with monkeypatch.context() as patch:
        patch.setattr(duty, "read_report", fail)
        site.live(start(0))
    site.live(start(1))
    assert (site.running, site.status["faults"]) == (1, {"bug": 1})
    assert "KeyError at test_visits.py" in caplog.text
    assert CARD not in caplog.text
