"""The operator's page, in Chromium and through its API, on a real cloudlet core."""

import csv
import io
import math
import re
from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from cloudlet.page import api, history
from cloudlet.page.survey import QUIET_AFTER_S
from common.ledger import transactions as acts
from common.messages import OFFER_LIFETIME_S, Offer
from common.model import privacy
from common.reports import DeviceReport
from common.version import VERSION
from firmware_sim.town import generate_town
from tests.support.browser import ODD_NAME, PHONE, chromium, visiting
from tests.support.federation import Bench, small_founding
from tests.support.ledger import Ledger, a_model
from tests.support.processes import eventually
from tests.support.watched import Watched, beat

PEERS = ("cloudlet-2", "cloudlet-3", "cloudlet-4")
SECTIONS = ("overview", "stations", "devices", "rounds", "ledger", "ledger?block=1")


@pytest.fixture(scope="module")
def founding():
    """Large enough for zones that cloudlet-1 does not serve."""
    return small_founding(generate_town(seed=1, days=14, cars=12, chargers=30, forecourts=10))


@pytest.fixture(scope="module")
def offers(founding):
    """By station, for the zones of cloudlet-1."""
    federation, made = founding.federation, {}
    for zone in federation.zones_served_by("cloudlet-1"):
        for station in federation.zone[zone].stations:
            bench = Bench(founding, station, site=replace(founding.sites[station], hours=()))
            bench.tick()
            (made[station],) = bench.take(Offer)
    return made


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


class Scene(Watched):
    """All is well, after 60 enrolments and two rounds. The first station has an odd name."""

    def __init__(self, founding, offers, folder):
        self.ledger = ledger = Ledger(founding)
        ledger.learn(0, 0.0)
        ledger.learn(1, 0.0)
        ledger.add(*(ledger.token(f"van-{number}")() for number in range(60)))
        super().__init__(ledger.bench("cloudlet-1"), folder)
        self.offers, self.first = dict(offers), next(iter(offers))
        self.change_offer(self.first, name=ODD_NAME, wait_min=7)
        self.bench.tick(3)
        self.live_on()

    def change_offer(self, station, name, wait_min=0):
        offer = self.offers[station]
        banks = tuple(replace(bank, waits_min=bytes([wait_min] * 30)) for bank in offer.banks)
        site = replace(offer.site, name=name)
        self.offers[station] = replace(offer, site=site, banks=banks, waits_from=self.bench.now)

    def live_on(self, seconds=0, peers=PEERS):
        self.bench.now += seconds
        for station, offer in self.offers.items():
            self.bench.receive(station, offer)
        self.bench.tick()
        beat(self.bench, *peers)

    def report(self, device, check=None, version=VERSION):
        self.do(lambda: self.bench.receive(device, DeviceReport(version, check)))

    def catch_up(self):
        self.do(lambda: (self.ledger.feed(self.bench), self.live_on()))

    def problems(self):
        return [each["text"] for each in self.ask("overview")["problems"]]

    def export(self, path, delimiter=","):
        status, body = self.fetch(f"api/{path}")
        assert status == 200
        return list(csv.reader(io.StringIO(body.decode("utf-8-sig")), delimiter=delimiter))


@pytest.fixture
def stopped(founding, offers, tmp_path):
    return Scene(founding, offers, tmp_path)


@pytest.fixture
def scene(stopped):
    with stopped.running():
        yield stopped


def test_the_first_screen_says_what_is_wrong_as_it_happens(browser, stopped):
    scene = stopped
    with scene.running(), visiting(browser, scene.url) as page:
        verdict = page.get_by_role("status")
        expect(verdict).to_contain_text("All is well")
        expect(page.locator("#cloudlets tbody tr").last).to_be_visible()
        scene.report("vehicle-03", "clipping", "0.0.9")
        del scene.offers[scene.first]
        scene.do(lambda: scene.live_on(OFFER_LIFETIME_S, PEERS[:2]))
        expect(verdict.get_by_role("listitem")).to_have_text(
            [
                "A failed audit blocks 1 device",
                "No heartbeat from cloudlet-4",
                "1 station is making no offers",
            ]
        )
        expect(page).to_have_title("(3) cloudlet-1 · CloudletChain")
        verdict.get_by_text("A failed audit").click()
        # The cloudlet's clock is months from the browser's.
        row = re.compile(r"vehicle-03.*Blocked.*Failed: clipping0\.0\.92 min ago")
        expect(page.locator("#section-devices tbody tr")).to_have_text([row])


def test_it_says_when_the_cloudlet_stops_answering_and_then_recovers(browser, stopped):
    with ExitStack() as open_pages:
        with stopped.running():
            page = open_pages.enter_context(visiting(browser, stopped.url))
            expect(page.get_by_role("status")).to_contain_text("All is well")
        # Without it, the test would sit out the pause between two refreshes.
        page.evaluate("dispatchEvent(new Event('hashchange'))")
        expect(page.get_by_role("alert")).to_contain_text("cloudlet-1 has stopped answering")
        expect(page).to_have_title("No answer · cloudlet-1")
        with stopped.running():
            expect(page.get_by_role("alert")).to_be_hidden()


def test_the_map_has_live_waits_says_where_it_has_none_and_keeps_names_as_text(browser, scene):
    elsewhere = scene.ask("stations?state=elsewhere")["rows"][0]
    with visiting(browser, scene.url) as page:
        expect(page.locator(".marker")).to_have_count(40)
        expect(page.locator(".area")).to_have_count(3)
        expect(page.locator("#legend")).to_contain_text("serves 2 of 3 zones")
        expect(page.locator("#waits tbody tr").first).to_have_text(f"{ODD_NAME}7 min")
        marker = page.locator(f".marker[data-key={scene.first}]")
        expect(marker.locator("text")).to_have_text("7")
        marker.click()
        expect(page.locator("#chosen h3")).to_have_text(ODD_NAME)
        page.goto(f"{scene.url}#overview?zone={elsewhere['zone']}&station={elsewhere['id']}")
        expect(page.locator("#chosen")).to_contain_text("they are on cloudlet-3 and cloudlet-4")
        page.get_by_role("link", name="Stations", exact=True).click()
        page.get_by_role("searchbox").fill("<IMG src")
        expect(page.locator("#section-stations td:first-child")).to_have_text([ODD_NAME])
        assert page.locator("main img").count() == 0
        with page.expect_download() as started:
            page.get_by_role("link", name="Export CSV").click()
        (row,) = csv.DictReader(io.StringIO(started.value.path().read_text("utf-8-sig")))
        assert (row["name"], row["wait_min"]) == (f"'{ODD_NAME}", "7")


def test_a_large_federation_is_mapped_by_zones(browser, scene, monkeypatch):
    monkeypatch.setattr(api, "MAX_MAPPED_SITES", 10)
    assert scene.ask("map")["stations"] == []
    with visiting(browser, scene.url) as page:
        expect(page.locator(".marker")).to_have_count(3)
        page.locator(f".marker[data-key='zone {scene.offers[scene.first].zone}']").click()
        expect(page.locator(f".marker[data-key={scene.first}] text")).to_have_text("7")


def test_the_ledger_is_browsed_by_block_member_and_transaction(browser, scene):
    final = scene.ledger.blocks[7]
    with visiting(browser, f"{scene.url}#ledger") as page:
        rows = page.locator("#section-ledger tbody tr")
        expect(rows).to_have_count(8)
        expect(rows.first).to_contain_text("60 \N{MULTIPLICATION SIGN} enrol")
        rows.first.get_by_role("link").click()
        expect(page.locator("dl")).to_contain_text(final.header.hash.hex())
        expect(page.locator("dl")).to_contain_text("cloudlet-1, cloudlet-2, cloudlet-3")
        page.get_by_role("link", name="Next").click()
        expect(rows).to_have_count(10)
        page.get_by_role("searchbox").fill(" Van-5")
        expect(rows).to_have_text([re.compile("van-5, a vehicle")])
        page.get_by_role("searchbox").fill(final.block.transactions[41].id[:8])
        expect(rows).to_have_text([re.compile("van-41, a vehicle")])
        page.goto(f"{scene.url}#ledger?block=99")
        expect(page.get_by_role("alert")).to_contain_text("it has read up to block 7")


def test_every_section_fits_a_phone_and_either_theme_can_be_chosen(browser, scene):
    scene.do(lambda: (scene.change_offer(scene.first, "W" * 200, 30), scene.live_on()))
    with visiting(browser, scene.url, PHONE, color_scheme="dark") as page:
        for section in SECTIONS:
            page.goto(f"{scene.url}#{section}")
            shown = "dl" if "block" in section else f"#section-{section} td"
            expect(page.locator(shown).first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], section
        expect(page.locator("header")).to_have_css("background-color", "rgb(23, 30, 38)")
        page.get_by_role("button", name="light and dark").click()
        page.reload()
        expect(page.locator("header")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_rounds_tell_their_fate_loss_and_privacy_from_the_ledger(scene):
    ledger, schema = scene.ledger, scene.ledger.federation.schema
    ledger.open_round(2)
    ledger.add(ledger.cohort(strangers=1))
    ledger.open_round(3)
    ledger.open_round(4)
    ledger.add(ledger.cohort(strangers=70))
    # With sums of zero, the loss is the ridge's term alone.
    ledger.add(ledger.model(replace(a_model(ledger.federation, 4, 0.5), visits=100.0)))
    ledger.add(acts.RollBack(ledger.federation.progress.models[-1]))
    scene.catch_up()
    eventually(lambda: scene.ask("rounds")["unread_blocks"] == 0)
    rows = scene.ask("rounds")["rows"][::-1]
    fates = ["published", "published", "too-few", "expired", "rolled-back"]
    assert [row["state"] for row in rows] == fates
    assert [row["cohort_size"] for row in rows[2:]] == [1, None, 70]
    assert [row["epsilon"] for row in rows] == pytest.approx([4, 4, 0, 0, 4])
    noise = ledger.federation.terms.noise_multiplier / math.sqrt(3)
    so_far = privacy.epsilon_for(noise_multiplier=noise, delta=privacy.DEFAULT_DELTA)
    assert rows[-1]["epsilon_so_far"] == pytest.approx(so_far)
    loss = schema.ridge / 2 * 0.5**2 * schema.reference.shape[1]
    assert rows[-1]["loss_per_visit"] == pytest.approx(loss / 100)
    assert "Round 4 left no model in use" in scene.problems()
    assert [row[1] for row in scene.export("rounds.csv")] == ["state", *fates[::-1]]


def test_a_long_ledger_is_read_over_several_requests(scene, monkeypatch):
    monkeypatch.setattr(history, "READING_S", 0)
    assert scene.ask("blocks")["unread_blocks"] == 7
    assert scene.fetch("api/rounds.csv")[0] == 503
    monkeypatch.undo()
    eventually(lambda: scene.ask("blocks")["unread_blocks"] == 0)
    assert [row["height"] for row in scene.ask("blocks?offset=5&limit=2")["rows"]] == [2, 1]
    scene.ledger.add(acts.Revoke("vehicle-02"))
    scene.catch_up()
    found = scene.ask("transactions?q=vehicle-02")["rows"]
    assert [(row["height"], row["type"]) for row in found] == [(8, "revoke"), (0, "found")]


def test_a_quiet_station_is_a_problem_and_a_quiet_car_is_not(scene):
    stations = list(scene.ledger.federation.station)
    for device in ("vehicle-01", stations[0]):
        scene.report(device)
    assert scene.problems() == []
    scene.do(lambda: scene.live_on(QUIET_AFTER_S))
    for station in stations[1:-2]:
        scene.report(station)
    expected = ["1 station has stopped reporting", "2 stations have never reported"]
    eventually(lambda: scene.problems() == expected)
    quiet = scene.ask("devices?state=quiet")["rows"]
    assert [row["id"] for row in quiet] == [stations[0], "vehicle-01"]


def test_losing_two_cloudlets_stops_blocks_rounds_and_their_zones(scene):
    scene.do(lambda: scene.live_on(60, PEERS[:1]))
    assert scene.problems() == [
        "Too few cloudlets are heard to make a block",
        "Too few of the committee are heard to open a round's sum",
        "No cloudlet is heard that serves 1 zone",
        "No heartbeat from cloudlet-3, cloudlet-4",
    ]


def test_no_name_starts_a_formula_whichever_way_a_line_is_split(scene):
    names = ["=1+1", " +1", "-1", "@SUM(1)", "\N{FULLWIDTH EQUALS SIGN}1", "a;=1", 'a;"=1', "a,=1"]
    for station, name in zip(scene.offers, names, strict=False):
        scene.change_offer(station, name)
    scene.do(scene.live_on)
    for table in ("stations.csv", "devices.csv"):
        header, *rows = scene.export(table)
        kept = {row[header.index("name")].replace("'", "") for row in rows}
        assert kept >= set(names)
        cells = [cell for row in rows + scene.export(table, ";") for cell in row]
        starts = ("=", "+", "-", "@", "\N{FULLWIDTH EQUALS SIGN}")
        live = [cell for cell in cells if cell.lstrip(' "').startswith(starts)]
        assert [cell for cell in live if not re.fullmatch(r"-[\d.]+", cell)] == []
    assert len(rows) == 40 + 12 + 60


def test_a_bad_query_is_refused_by_name(scene):
    for query in ("limit=501", "offset=-1", "state=asleep", "colour=red", f"q={'x' * 201}"):
        status, body = scene.fetch(f"api/devices?{query}")
        assert (status, query.partition("=")[0].encode() in body) == (422, True)
