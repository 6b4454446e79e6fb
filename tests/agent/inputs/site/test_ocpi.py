import asyncio
import logging
import ssl

import pytest
from aiohttp import web

from agent.inputs.events import ImportSiteVisits, SiteVisit
from agent.inputs.site import ocpi_client
from agent.inputs.site.config import OcpiInput, PumpsInput, SiteInputs
from agent.inputs.site.ocpi import OcpiWatch, pause_s
from common.offers import stop_costs
from common.private_files import write_private
from common.site import Bank, Product
from tests.agent.inputs.site.ocpi_operator import TOKEN, Operator, answer
from tests.common.ocpi.documents import (
    CARD,
    connector,
    element,
    evse,
    location,
    session,
    stamp,
    tariff,
)
from tests.support.federation import NOON

SLOW = connector("IEC_62196_T2", 11, ["slow"])


@pytest.fixture
def agent(agent_for):
    return agent_for(banks=(Bank(1, (Product("type2", 0.3, 7.0),)),))


@pytest.fixture
async def operator(agent):
    evses = evse("A", SLOW), evse("B", evse_id="GB*ACM*E2")
    tariffs = [tariff(name, element(ENERGY=9)) for name in "xyz"]
    tariffs += [tariff("slow", element(ENERGY=0.25)), tariff("RAPID", element(ENERGY=0.5, vat=20))]
    async with Operator(location(agent.site, *evses), tariffs).serving() as served:
        yield served


@pytest.fixture
async def watch_for(agent, tmp_path):
    write_private(tmp_path / "token", f"{TOKEN}\n".encode())
    watches = []

    def make(operator, **options):
        config = OcpiInput(operator.url, tmp_path / "token", "Yard/1", **options)
        watches.append(OcpiWatch(config, agent.core, agent.shell))
        return watches[-1]

    yield make
    for watch in watches:
        await watch.client.close()


def health(agent):
    return agent.status()["inputs"]["ocpi"]


def offered(agent):
    """Each bank's price, and whether a car would have to wait."""
    offer = agent.offer()
    banks = zip(offer.site.banks, offer.banks, strict=True)
    return [(bank.products[0].price, bool(each.waits_min)) for bank, each in banks]


async def test_sessions_count_once_across_pages_polls_restarts_and_imports(
    agent, operator, watch_for, caplog
):
    caplog.set_level(logging.DEBUG, "cloudletchain")
    watch = watch_for(operator)
    assert agent.offer() is None
    operator.lists["sessions"] = sessions = [
        session("done", "B", NOON - 2000, NOON - 100),
        session("elsewhere", "B", NOON - 300, location_id="other"),
        session("broken", "B", NOON - 300, kwh=CARD),
        session("reserved", "B", NOON - 300, status="RESERVATION"),
        session("running", "a", NOON - 200),
    ]
    assert await watch.poll()
    assert offered(agent) == [(0.25, True), (0.6, False)]
    assert (health(agent)["state"], health(agent)["skipped"]) == ("ok", 1)
    assert "`kwh`" in health(agent)["last_skipped"]

    agent.now += 1200
    agent.restart()
    sessions[-1] = session("running", "a", NOON - 200, NOON + 1000)
    watch = watch_for(operator)
    assert await watch.poll()
    assert operator.requests[-1].query["date_from"] == stamp(NOON - 100 - 300)
    sessions[0] = session("done", "B", NOON - 2300, NOON + 1100)
    assert await watch.poll()
    assert (agent.stored("visits"), offered(agent)) == (2, [(0.25, False), (0.6, False)])

    rows = (("gb*acm*e2", NOON - 2040), ("A", NOON - 9000), ("C", NOON - 9000))
    visits = tuple(SiteVisit(point, at, at + 3000, 20.0) for point, at in rows)
    outcomes = agent.shell.handle(ImportSiteVisits(source="log", visits=visits))
    assert outcomes == {"already known": 1, "kept for learning": 1, "not at this site": 1}
    traces = f"{agent.storage.load()} {agent.status()} {caplog.text}".upper()
    assert (CARD in traces, TOKEN.upper() in traces) == (False, False)


async def test_a_running_visit_follows_its_evse_as_the_banks_change(agent, operator, watch_for):
    watch, (slow, rapid) = watch_for(operator), operator.location["evses"]
    operator.lists["sessions"] = [session("1", "B", NOON - 60)]
    await watch.poll()
    slow["status"] = "OUTOFORDER"
    await watch.poll()
    assert offered(agent) == [(0.6, True)]
    # An operator sends only the sessions of the token's own customers.
    slow["status"], rapid["status"] = "CHARGING", "INOPERATIVE"
    await watch.poll()
    assert offered(agent) == [(0.25, True)]
    agent.now += 600
    operator.lists["sessions"] = [session("1", "B", NOON - 60, NOON + 500)]
    slow["status"] = "REMOVED"
    await watch.poll()
    assert (agent.offer(), health(agent)["withheld"]) == (None, "no EVSE in service")
    assert (agent.stored("running"), agent.stored("visits")) == (0, 1)


async def test_a_session_that_is_left_active_holds_no_port_once_its_evse_is_free(
    agent, operator, watch_for
):
    watch, (_, rapid) = watch_for(operator), operator.location["evses"]
    operator.lists["sessions"] = [session("1", "B", NOON - 30_000)]
    rapid["last_updated"] = stamp(NOON - 40_000)
    await watch.poll()
    assert offered(agent)[1] == (0.6, True)
    rapid["last_updated"] = stamp(NOON - 20_000)
    await watch.poll()
    assert offered(agent)[1] == (0.6, False)
    rapid |= {"status": "CHARGING", "last_updated": stamp(NOON)}
    await watch.poll()
    assert 0 < max(agent.offer().banks[1].waits_min) <= 30


async def test_a_tariffs_fee_and_time_reach_a_drivers_costs(agent, operator, watch_for):
    priced = element(ENERGY=0.5, FLAT=1, TIME=5, vat=20)
    operator.lists["tariffs"] = [tariff("rapid", priced), tariff("slow", priced)]
    await watch_for(operator).poll()
    site, times = agent.offer().site, {"drive_min": 0, "wait_min": 20, "service_min": 40}
    costs = stop_costs(
        site, site.banks[1].products[0], amount=30, **times, value_of_time_per_hour=0
    )
    assert (costs.energy, costs.fees, costs.parking) == pytest.approx((18, 1.2 + 4, 0))


async def test_prices_follow_the_tariffs_and_the_clock_until_the_news_is_stale(
    agent, operator, watch_for
):
    watch, tariffs = watch_for(operator), operator.lists["tariffs"]
    await watch.poll()
    later = element(ENERGY=0.8, start_time="12:10")
    tariffs[-1] = tariff("rapid", later, element(ENERGY=0.7), updated=NOON)
    operator.requests.clear()
    await watch.poll()
    assert [url.parts[1] for url in operator.requests] == ["locations", "tariffs", "sessions"]
    assert offered(agent) == [(0.25, False), (0.7, False)]
    agent.now += 600
    assert offered(agent)[1] == (0.8, False)
    agent.now += 3600
    assert (agent.offer(), health(agent)["age_s"]) == (None, 4200)
    del tariffs[-2]
    await watch.poll()
    assert (offered(agent)[0], health(agent)["unpriced"]) == ((0.3, False), 1)


async def test_each_fault_is_named_and_the_last_good_site_stays(
    agent, operator, watch_for, monkeypatch
):
    def replying(make):
        async def handle(request):
            return make(request)

        return handle

    def linking(url):
        return lambda request: answer([{}], headers={"Link": f'<{url or request.url}>; rel="next"'})

    monkeypatch.setattr(ocpi_client, "MAX_PAGES", 3)
    watch, far = watch_for(operator), {"latitude": "-2.9", "longitude": "56.4"}
    await watch.poll()
    async with Operator({}, []).serving() as stranger:
        for module, make, cause in [
            ("tariffs", linking(stranger.url), "tariffs: not on the origin"),
            ("versions", lambda _: answer([{"version": "2.2.1", "url": stranger.url}]), "origin"),
            ("versions", lambda _: answer([{"version": "2.2.1", "url": "http://["}]), "not a URL"),
            ("versions", lambda _: answer([]), "does not offer OCPI 2.2.1"),
            ("versions", lambda _: web.Response(status=401), "the token is refused"),
            ("2.2.1", lambda _: answer({"endpoints": []}), "no Locations"),
            ("locations", lambda _: answer({}, 2003), "OCPI status 2003: unknown location"),
            ("locations", lambda _: answer(operator.location | {"coordinates": far}), "km from"),
            ("locations", lambda _: web.Response(text="<html>"), "malformed"),
            ("locations", lambda _: answer("x" * 2**22), "limit of 4 MiB"),
            (
                "locations",
                lambda _: answer(1, status=302, headers={"Location": stranger.url}),
                "302",
            ),
            ("sessions", linking(None), "limit of 3 pages"),
        ]:
            operator.faults = {module: replying(make)}
            assert not await watch.poll()
            assert cause in health(agent)["fault"]
            assert TOKEN not in health(agent)["fault"]
            assert offered(agent) == [(0.25, False), (0.6, False)]
    assert stranger.requests == []
    operator.faults = {}
    assert await watch.poll()


async def test_an_operator_that_never_answers_is_given_up_on(
    agent, operator, watch_for, monkeypatch
):
    monkeypatch.setattr(ocpi_client, "TIMEOUT_S", 0.05)
    operator.faults["versions"] = lambda _: asyncio.Event().wait()
    assert not await watch_for(operator).poll()
    assert health(agent)["fault"] == "versions: no answer in 0.05 s"
    assert [round(pause_s(60, n) / s) for n, s in ((0, 60), (3, 480), (5000, 900))] == [1, 1, 1]


async def test_the_operators_certificate_is_checked(agent, watch_for, certified):
    tls_file, ca_file = certified("127.0.0.1")
    (context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).load_cert_chain(tls_file)
    async with Operator(location(agent.site, evse("A")), []).serving(ssl=context) as operator:
        assert not await watch_for(operator).poll()
        assert ("CERTIFICATE_VERIFY_FAILED" in health(agent)["fault"], operator.requests) == (
            True,
            [],
        )
        assert await watch_for(operator, ca_file=ca_file).poll()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda file: OcpiInput("http://example.org/versions", file, "1"), "needs https"),
        (lambda file: OcpiInput("https://me:pw@example.org/", file, "1"), "no user or password"),
        (lambda file: OcpiInput("example.org", file, "1"), "is a URL"),
        (lambda file: PumpsInput(file, "0.0.0.0:8090"), "needs `tls_file`"),
        (lambda file: PumpsInput(file, "localhost"), "HOST:PORT"),
        (
            lambda file: SiteInputs(None, file, OcpiInput("https://a.example", file, "1")),
            "keep one",
        ),
    ],
)
def test_an_unsafe_config_is_refused(tmp_path, make, cause):
    with pytest.raises(ValueError, match=cause):
        make(tmp_path / "token")
