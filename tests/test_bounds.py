"""What must not grow with a member's age, or at another member's will. See docs/endurance.md."""

import pytest

from agent.inputs.events import VisitEnded, VisitStarted
from agent.station import history
from agent.station.plan import SitePlan
from common.errors import BadMessageError
from common.kinds import MESSAGE_KINDS
from common.quota import RoundQuota
from common.state import State
from tests.support.federation import NOON, Bench


def test_whatever_the_replay_guard_remembers_has_a_lifetime():
    remembered = [kind for kind in MESSAGE_KINDS.values() if not kind.IDEMPOTENT]
    assert remembered
    assert [kind.KIND for kind in remembered if kind.LIFETIME_S is None] == []


def test_a_quota_is_kept_for_two_rounds(founding):
    context = Bench(founding, "vehicle-01").core.context
    quota, schedule = RoundQuota(context), founding.federation.schedule
    for number in range(5):
        context.now = schedule.opens_at(number)
        quota.spend(f"car-{number}", number, 1, limit=1)
    kept = [write.key for write in context.state.take_writes() if write.value is not None]
    assert kept == ["car-3", "car-4"]
    context.now = schedule.opens_at(3)
    with pytest.raises(BadMessageError, match="used up"):
        quota.spend("car-3", 3, 1, limit=1)


def test_a_station_forgets_the_points_that_have_been_out_of_service_longest(founding, monkeypatch):
    monkeypatch.setattr(history, "KEPT_RETIRED_POINTS", 2)
    site, state = founding.sites["station-1"], State()
    visits = history.SiteHistory(site, state)
    for number, point in enumerate(["lasting", "a", "b", "c", "d", "e"]):
        visits.replan(SitePlan(site, points={"lasting": 0, point: 0}))
        at = NOON + 3600 * number
        visits.start(VisitStarted(visit=f"whole {point}", at=at, point=point))
        visits.end(VisitEnded(visit=f"whole {point}", at=at + 600, amount=10))
        visits.start(VisitStarted(visit=point, at=at + 900, point=point))
    visits.replan(SitePlan(site))
    kept = [write for write in state.take_writes() if write.value is not None]
    assert {w.key for w in kept if w.table == "running"} == {"lasting", "c", "d", "e"}
    assert {w.key[6:] for w in kept if w.table == "recent"} == {"lasting", "c", "d", "e"}
