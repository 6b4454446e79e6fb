"""The driver's page in Chromium, in front of a small federation with real shells and a broker."""

import asyncio
import socket
import threading
from contextlib import AsyncExitStack
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
import pytest
from playwright.sync_api import expect

from agent.audit.checks import Fault
from agent.inputs.events import ClaimStation, Preferences, Reading, Recommend, VisitStarted
from agent.vehicle.page.api import driver_page
from common.web.app import application
from common.web.serving import serving
from firmware_sim.broker import embedded_broker
from firmware_sim.demo.batteries import Batteries
from tests.support.browser import ODD_NAME, PHONE, SMALL_SCREEN, chromium, visiting
from tests.support.federation import TOWN, running_fleet, small_founding

HERE = Reading(latitude=56.4712, longitude=-2.9834, charge_level=0.2, fuel_level=0.25)
ODD_SITES = (msgspec.structs.replace(TOWN.sites[0], name=ODD_NAME), *TOWN.sites[1:])
ODD_TOWN = replace(TOWN, sites=ODD_SITES)


class Town:
    """Runs on a loop of its own, since the browser's driver takes this thread's."""

    def __init__(self):
        self.loop, self.faults = asyncio.new_event_loop(), []

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(300)

    def call(self, function, *arguments):
        async def call():
            return function(*arguments)

        return self.run(call())

    def ask(self, request):
        return self.call(self.shell.handle, request)

    def tick(self, times=1):
        for _ in range(times):
            self.run(self.fleet.stage.tick())

    async def live(self, folder, is_up, is_over):
        async with AsyncExitStack() as stack:
            broker = await stack.enter_async_context(embedded_broker())
            founding = small_founding(ODD_TOWN, cloudlets=1)
            self.fleet = await stack.enter_async_context(
                running_fleet(founding, broker, folder, ODD_TOWN, batteries=1)
            )
            Batteries(self.fleet, days=90)
            await self.fleet.ranked_list(0, HERE)
            self.shell, *others = (
                self.fleet.stage.shells[car.context.identity.id] for car in self.fleet.vehicles
            )
            self.urls = []
            for shell in (self.shell, others[0]):
                listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                app = application(shell, driver_page(shell), None, self.faults.append)
                await stack.enter_async_context(serving(app, listener))
                self.urls.append(f"http://127.0.0.1:{listener.getsockname()[1]}/")
            is_up.set()
            await asyncio.to_thread(is_over.wait)


@pytest.fixture(scope="module")
def town(tmp_path_factory):
    town, is_up, is_over = Town(), threading.Event(), threading.Event()

    def live():
        try:
            town.loop.run_until_complete(town.live(tmp_path_factory.mktemp("t"), is_up, is_over))
        finally:
            is_up.set()

    (thread := threading.Thread(target=live)).start()
    is_up.wait()
    yield town
    is_over.set()
    thread.join()
    town.loop.close()
    assert town.faults == []


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(town, browser):
    town.ask(HERE)
    town.ask(ClaimStation())
    town.ask(Preferences(value_of_time_per_hour=None, navigation="none"))
    with visiting(browser, town.urls[0], SMALL_SCREEN) as page:
        expect(page.locator("#state")).to_have_text("Live")
        yield page


def names_on(page):
    return page.locator(".stop bdi")


def test_it_shows_the_agents_list_and_map_with_names_as_text_on_both_screens(town, page):
    ranked = town.ask(Recommend()).ranked
    assert ODD_NAME in [each.station for each in ranked]
    expect(names_on(page)).to_have_text([each.station for each in ranked])
    best, costs = ranked[0], ranked[0].costs
    minutes = [f"{each:.0f} min" for each in (best.drive_min, best.wait_min, best.service_min)]
    paid = f"{costs.energy + costs.fees + costs.parking:.2f}"
    expect(page.locator(".stop").first.locator(".figures b")).to_have_text([*minutes, paid])
    assert (page.locator("main img").count(), page.title()) == (0, "CloudletChain")
    page.locator(f'.marker[data-key="{best.station_id}"]').click()
    expect(page.locator(".stop.selected")).to_contain_text(f"{100 * best.cost_per_km:.2f} per 100")
    page.get_by_role("button", name="Fuel", exact=True).click()
    expect(names_on(page)).to_have_text([each.station for each in ranked if each.kind == "fuel"])
    for screen in (SMALL_SCREEN, PHONE):
        page.set_viewport_size(screen)
        for part in (page.locator(".go").first, page.locator("#map"), page.locator("#state")):
            expect(part).to_be_in_viewport(ratio=0.99)
        assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]


def test_a_queue_shows_without_a_reload(town, page):
    entry = next(each for each in town.ask(Recommend()).ranked if each.kind == "charger")
    wait = page.locator(f'.stop[data-key="{entry.station_id}"] .figures b').nth(1)
    expect(wait).to_have_text("0 min")
    station = town.fleet.stage.shells[entry.station_id]
    town.ask(msgspec.structs.replace(HERE, latitude=entry.latitude, longitude=entry.longitude))
    for port in range(station.core.site.banks[entry.bank].ports):
        visit = VisitStarted(visit=f"v{port}", at=town.fleet.stage.now, bank=entry.bank)
        town.call(station.handle, visit)
    town.tick(3)
    expect(wait).not_to_have_text("0 min")


def test_one_tap_claims_the_station_and_hands_only_its_position_on(town, page):
    best = town.ask(Recommend()).ranked[0]
    town.ask(Preferences(navigation="google"))
    handed = []
    page.context.route(
        "https://www.google.com/**", lambda route: (handed.append(route.request), route.fulfill())
    )
    go = page.locator("a.go").first
    with page.expect_popup() as popup:
        go.click()
    popup.value.wait_for_load_state()
    popup.value.close()
    assert f"destination={best.latitude:.6f},{best.longitude:.6f}&" in handed[0].url
    assert "referer" not in handed[0].headers
    expect(page.locator("#heading")).to_contain_text(f"{best.station}Claim about to leave")
    town.tick(3)
    station = town.fleet.stage.shells[best.station_id].core
    assert town.call(station.status)["claims"] == 1
    expect(page.locator("#heading")).to_contain_text("Claim sent")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#heading")).to_be_hidden()
    town.tick(3)
    assert town.call(station.status)["claims"] == 0


def test_a_plan_ranks_from_there_and_leaves_the_car_where_it_is(town, page):
    far = max(town.ask(Recommend()).ranked, key=lambda each: each.drive_min)
    page.get_by_role("button", name="Plan").click()
    page.locator("#plan-place").fill(f"{far.latitude} {far.longitude}")
    page.locator("#plan-place").blur()
    drive = page.locator(f'.stop[data-key="{far.station_id}"] .figures b').first
    expect(drive).to_have_text("0 min")
    expect(page.locator(".go")).to_have_count(0)
    assert town.shell.core.adviser.reading == HERE
    page.get_by_role("button", name="Plan").click()
    expect(drive).to_have_text(f"{far.drive_min:.0f} min")


def test_a_car_with_no_inputs_plans_from_a_tap_on_the_map(town, browser):
    with visiting(browser, town.urls[1], PHONE) as page:
        expect(page.locator("#warning")).to_contain_text("no position")
        expect(page.locator(".marker")).to_have_count(len(TOWN.sites))
        box = page.locator("#map").bounding_box()
        page.mouse.click(box["x"] + 30, box["y"] + box["height"] / 2)
        expect(page.locator(".stop").first).to_be_visible()
        page.get_by_role("link", name="Battery").click()
        expect(page.locator("#battery-tab")).to_contain_text("no [battery] section")


def test_the_value_of_time_is_kept_by_the_agent(town, page):
    page.get_by_role("link", name="Settings").click()
    expect(field := page.locator("#value-of-time")).to_have_value("15")
    field.fill("0")
    with page.expect_response("**/api/preferences"):
        field.blur()
    assert {each.costs.driving for each in town.ask(Recommend()).ranked} == {0}
    assert town.shell.core.adviser.preferences.navigation == "none"


def test_its_colours_follow_the_sun_at_the_cars_position(town, page):
    expect(page.locator("html")).to_have_attribute("data-theme", "day")
    by_day = page.evaluate("getComputedStyle(document.body).backgroundColor")
    town.ask(msgspec.structs.replace(HERE, longitude=170.0))
    expect(page.locator("html")).to_have_attribute("data-theme", "night")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != by_day


def test_it_shows_the_battery_and_what_left_the_car(town, page):
    report = town.call(town.shell.core.battery.report)
    page.get_by_role("link", name="Battery").click()
    expect(page.locator("#battery-tab .tiles b").first).to_have_text(f"{report.soh:.0%}")
    expect(page.locator(".trend .interval")).to_be_visible()
    assert page.locator(".trend .past").get_attribute("points").count(",") == len(report.history)
    verdicts = town.shell.core.gate.verdicts
    town.call(verdicts.passed, "upload", "3 visit(s) for round 0")
    town.call(verdicts.failed, "upload", Fault("clipping", ODD_NAME))
    page.get_by_role("link", name="Privacy").click()
    expect(page.locator(".log li")).to_contain_text([ODD_NAME, "encrypted: 3 visit(s)"])
    expect(page.locator("#privacy-tab .tiles b").first).to_have_text("Blocked")
    health, figures = (page.request.get(town.urls[0] + path) for path in ("healthz", "metrics"))
    assert (health.status, "an audit failed" in health.text()) == (503, True)
    for line in ("audit_blocked 1.0", "audit_failures_total 1.0", "battery_epsilon_limit 6.0"):
        assert f"\ncloudletchain_{line}\n" in figures.text()


class _AnotherSite(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()

    def log_message(self, *_):
        pass


def test_another_page_can_neither_read_the_position_nor_claim(town, browser):
    town.ask(ClaimStation())
    url, station = town.urls[0], town.ask(Recommend(reading=HERE)).ranked[0].station_id
    tries = """async ([url, station]) => {
        const body = JSON.stringify({station}), json = {"Content-Type": "application/json"};
        const read = (path, options) => fetch(url + path, options).then(r => r.text(), () => "");
        return await read("api/car") + await read("api/car", {mode: "no-cors"})
          + await read("api/claim", {method: "POST", body, mode: "no-cors"})
          + await read("api/claim", {method: "POST", body, headers: json});
    }"""
    with ThreadingHTTPServer(("127.0.0.1", 0), _AnotherSite) as other, browser.new_page() as page:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        # Another port of loopback, and then a name that has been pointed at the agent itself.
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        other.shutdown()
        assert page.evaluate(tries, [url, station]) == ""
        page.goto(rebound := url.replace("127.0.0.1", "rebound.test"))
        assert "latitude" not in page.evaluate(tries, [rebound, station])
        assert town.shell.core.adviser.claimer.chosen is None
        # The same requests do work from the page itself.
        page.goto(url)
        assert "latitude" in page.evaluate(tries, [url, station])
        assert town.shell.core.adviser.claimer.chosen.station == station


def come_into_view(page, *, is_hidden=False):
    page.evaluate(
        """(value) => {
            Object.defineProperty(document, "hidden", {value, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
        }""",
        is_hidden,
    )


def test_back_from_the_navigation_app_it_tells_of_a_failed_claim_and_an_old_list(page):
    page.evaluate("""() => {
        const [awake, wall] = [performance.now(), Date.now()];
        [performance.now, Date.now] = [() => awake, () => wall];
    }""")
    page.route("**/api/claim", lambda route: route.abort())
    page.locator(".go").first.click()
    expect(page.locator("#warning")).to_contain_text("Not done")
    # The agent goes out of reach during a refresh. Then two hours pass, nearly all asleep.
    page.evaluate("new Promise((hung) => { window.fetch = () => new Promise(() => hung()); })")
    come_into_view(page, is_hidden=True)
    page.evaluate("""() => {
        const [awake, wall] = [performance.now.bind(performance), Date.now];
        [performance.now, Date.now] = [() => awake() + 60e3, () => wall() + 7200e3];
    }""")
    come_into_view(page)
    expect(page.locator("#warning")).to_contain_text("does not answer. This list is 2 h old")
    expect(page.locator("#state")).not_to_have_text("Live")


def test_it_says_when_its_list_is_old(town, page):
    page.route("**/api/*", lambda route: route.abort())
    expect(page.locator("#warning")).to_contain_text("agent does not answer. This list is")
    page.unroute("**/api/*")
    expect(page.locator("#warning")).to_be_hidden()
    stage = town.fleet.stage
    town.run(stage.stop("cloudlet-1"))
    stage.now += 600
    town.tick()
    expect(page.locator("#state")).to_have_text("Old list")
    expect(page.locator("#warning")).to_contain_text("No cloudlet answers. This list is 1")
    expect(page.locator(".stop").first).to_be_visible()
