from cloudlet.ranking import ZONES_AT_ONCE
from common.ledger.transactions import AddSites
from common.members import Place
from common.messages import ZoneChanges
from common.zoning import plan_zones


def test_many_zones_are_pushed_in_turns_and_none_is_left_out(ledger):
    places = tuple(Place(f"site-{n}", "charger", n // 8 * 2 - 20.0, 0.001 * n) for n in range(320))
    ledger.add(AddSites(places, plan_zones(ledger.federation.atlas, places)))
    cloudlet = ledger.bench("cloudlet-1")
    zones = sorted(cloudlet.federation.zones_served_by("cloudlet-1"))
    assert len(zones) > ZONES_AT_ONCE

    def pushed():
        return [each.zone for each in cloudlet.take(ZoneChanges)]

    pushed()
    cloudlet.tick()
    assert len(first := pushed()) == ZONES_AT_ONCE
    cloudlet.wait(cloudlet.federation.schedule.tick_s / 2)
    assert sorted(first + pushed()) == zones
    # Even if no alarm were ever to ring.
    cloudlet.tick(len(zones))
    assert sorted(set(pushed())) == zones
