"""The operator's page in the largest federation: what a request costs the loop that ranks."""

import asyncio
import random
import tempfile
import time
from pathlib import Path

from aiohttp import ClientSession
from msgspec.structs import replace

from benchmarks.report import print_table
from cloudlet.chain.store import open_ledger
from cloudlet.core import CloudletCore
from cloudlet.page.api import operator_page
from common.context import Context
from common.ledger import transactions as acts
from common.ledger.blocks import MAX_TRANSACTIONS, Commit, FinalBlock
from common.members import Member, Place
from common.model.privacy import LARGEST_COHORT
from common.network import Access
from common.reports import DeviceReport
from common.sequences import chunks
from common.shell import Shell
from common.state import State
from common.storage import open_storage
from common.version import VERSION
from common.web.app import application
from common.web.serving import serving
from common.wire import Signed
from common.zones import MAX_SITES, ZonePlan
from tests.support.federation import NOON, Bench, small_founding
from tests.support.ledger import Ledger
from tests.support.watched import loopback_listener

SITES_PER_ZONE = 16
REQUESTS = (
    ("overview", "counting afresh"),
    ("overview", ""),
    ("map?zone=z-7", ""),
    ("stations", ""),
    ("stations?q=s-3999", ""),
    ("devices?q=v-1999", ""),
    ("devices.csv", ""),
    ("blocks", "reading the ledger, once"),
    ("blocks", ""),
    ("transactions?q=v-1999", ""),
)


def _fill(ledger: Ledger) -> None:
    """In full blocks, which hold the loop up longest. Nothing here checks a signature."""
    chain, keys, rng = ledger.chain, ledger.federation.operator, random.Random(0)

    def add(actions: list[acts.Action]) -> None:
        block = chain.mine(map(acts.Transaction.unsigned, actions), 0, NOON)
        chain._extend(final := FinalBlock(block, Commit(0, {})), False, lambda _: True)
        ledger.blocks.append(final)

    def enrol(member: str, role: str) -> acts.Enrol:
        invitation = acts.Invitation(member, role, keys.verify_key, NOON + 1)
        return acts.Enrol(invitation, b"", Member(member, keys.verify_key, keys.sealing_key))

    sites = [f"s-{number}" for number in range(MAX_SITES - len(ledger.federation.zone_of))]
    plans, places = [], []
    for at, ids in enumerate(chunks(sites, SITES_PER_ZONE)):
        plans.append(ZonePlan(f"z-{at}", tuple(ids), (f"z-{max(0, at - 1)}",)))
        north, east = 51 + at // 50 * 0.08, -4 + at % 50 * 0.12
        spread = (rng.uniform(0, 0.06) for _ in range(2 * len(ids)))
        places += [
            Place(each, "charger", north + next(spread), east + next(spread)) for each in ids
        ]
    add([acts.AddSites(tuple(places), tuple(plans))])
    cars = range(LARGEST_COHORT - len(ledger.federation.vehicles))
    members = [*(enrol(s, "station") for s in sites), *(enrol(f"v-{n}", "vehicle") for n in cars)]
    for some in chunks(members, MAX_TRANSACTIONS):
        add(some)


def _liven(core: CloudletCore, ledger: Ledger) -> None:
    """Every device has reported, and a third of the stations have a queue."""
    federation, rng = core.context.federation, random.Random(0)
    station = Bench(ledger.founding, "station-1")
    station.tick()
    offer = station.core._offers.quotes.offer("", NOON, -1, federation.schema.reference)
    for zone, board in core.ranking._boards.items():
        for each in federation.zone[zone].stations:
            waits = bytes([rng.randrange(1, 20)] * 5) if rng.random() < 1 / 3 else b""
            banks = tuple(replace(bank, waits_min=waits) for bank in offer.banks)
            queued = replace(offer, waits_from=NOON, banks=banks)
            board.pushed[each] = Signed(queued, each, NOON, "", b"")
    for each in (*federation.station, *federation.vehicles):
        core.devices._on_report(Signed(DeviceReport(VERSION, None), each, NOON, "", b""))


async def _watch(stalls_s: list[float]) -> None:
    while True:
        started = time.thread_time()
        await asyncio.sleep(0)
        stalls_s.append(time.thread_time() - started)


async def _ask(client: ClientSession, path: str) -> bytes:
    while True:
        async with client.get(f"/api/{path}", raise_for_status=True) as response:
            body = await response.read()
        if b'"unread_blocks":' not in body or b'"unread_blocks":0' in body:
            return body


async def _measure(shell: Shell, watch: bool) -> list[tuple[float, int]]:
    """CPU seconds, with the client's: in all, or with `watch` the most in one turn of the loop."""
    results = []
    with loopback_listener() as listener:
        async with (
            serving(application(shell, operator_page(shell), None, print), listener),
            ClientSession(f"http://127.0.0.1:{listener.getsockname()[1]}") as client,
        ):
            for path, _ in REQUESTS:
                stalls_s: list[float] = []
                watcher = asyncio.create_task(_watch(stalls_s) if watch else asyncio.sleep(0))
                started = time.thread_time()
                body = await _ask(client, path)
                results.append((max(stalls_s, default=time.thread_time() - started), len(body)))
                watcher.cancel()
    return results


def run() -> None:
    ledger = Ledger(founding := small_founding())
    _fill(ledger)
    genesis, identity = founding.genesis, founding.identities["cloudlet-1"]
    with (
        tempfile.TemporaryDirectory() as folder,
        open_ledger(Path(folder, "ledger"), genesis) as store,
        open_storage(Path(folder, "state"), genesis.federation.id, identity.id) as storage,
    ):
        store.extend(ledger.blocks[1:])
        core = CloudletCore(Context(genesis, identity, State(), NOON), store)
        _liven(core, ledger)
        del ledger
        shell = Shell(core, storage, Access({}, 60), lambda: NOON)
        totals, stalls = (asyncio.run(_measure(shell, watch)) for watch in (False, True))
    rows = [
        (f"{path}, {how}" if how else path, cpu_s * 1000, stall_s * 1000, size / 1000)
        for (path, how), (cpu_s, size), (stall_s, _) in zip(REQUESTS, totals, stalls, strict=True)
    ]
    title = f"The operator's page, at {MAX_SITES:,} sites and {LARGEST_COHORT:,} vehicles"
    print_table(title, ["Request", "CPU ms", "Longest hold, ms", "kB"], rows)
