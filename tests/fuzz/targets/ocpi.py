"""An operator's OCPI answers, through the watch that follows them and into a station's core."""

import asyncio
import json
from types import SimpleNamespace
from unittest.mock import patch

from agent.inputs.site.config import OcpiInput
from agent.inputs.site.ocpi import OcpiWatch
from agent.inputs.site.ocpi_client import OcpiClient
from common.errors import InputError
from common.ocpi.locations import PLUGS
from tests.common.ocpi.documents import element, session, stamp, tariff
from tests.fuzz.cores import founding, require_sound, require_valid
from tests.fuzz.forms import as_json
from tests.fuzz.samples import AT, LOCATION, PERIODS, SITE, documents
from tests.fuzz.target import Decoder, written
from tests.support.federation import Bench

WORDS = (
    *PLUGS,
    *("AVAILABLE", "RESERVED", "REMOVED", "DISABLED", "CUSTOMERS", "AC_2_PHASE", "MONDAY"),
    *("ENERGY", "TIME", "FLAT", "PARKING_TIME", "ACTIVE", "COMPLETED", "INVALID", "E1", "E2"),
    *("min_kwh", "max_kwh", "min_duration", "max_duration", "min_power", "max_current", "23:59"),
    *("Pacific/Kiritimati", "Europe", "UTC", "[", "@", ":", "%", "#"),
)
# Nothing is sent there: `_Client` answers.
ORIGIN = "http://127.0.0.1:1"
_TARIFF = tariff(
    "rapid",
    element(20, ENERGY=0.5, start_time="21:00", end_time="06:00", day_of_week=["TUESDAY"]),
    element(ENERGY=0.6, TIME=2, max_kwh=10, min_duration=60, start_date="2023-01-01"),
    element(FLAT=1),
    min_price={"excl_vat": 1},
    max_price={"excl_vat": 50, "incl_vat": 60},
    end_date_time=stamp(AT + 9000),
)
_MODULES = {
    "locations": LOCATION,
    "tariffs": [_TARIFF],
    "sessions": [
        session("S1", "E1", AT - 3600, AT - 60, charging_periods=PERIODS),
        session("S2", "E2", AT - 600),
    ],
}
ANSWERS = {
    "versions": [{"version": "2.2.1", "url": f"{ORIGIN}/details"}],
    "details": {
        "endpoints": [{"identifier": each, "url": f"{ORIGIN}/{each}"} for each in _MODULES]
    },
    **_MODULES,
}


class _Client(OcpiClient):
    async def _fetch(self, url):
        data = self.answers.get(url.path.strip("/").partition("/")[0])
        return json.dumps({"status_code": 1000, "data": data}).encode(), None


async def _poll(bench, answers, folder):
    token = written(folder, "token", b"a" * 32)
    token.chmod(0o600)
    shell = SimpleNamespace(clock=lambda: bench.now, handle=bench.handle, flush=lambda: None)
    # Loading the system's authorities would take most of the time.
    with (
        patch("agent.inputs.site.ocpi.OcpiClient", _Client),
        patch("agent.inputs.site.ocpi_client._tls_context", lambda _: True),
    ):
        watch = OcpiWatch(OcpiInput(f"{ORIGIN}/versions", token, "Yard/1"), bench.core, shell)
    try:
        # Each poll finds what the last has left.
        for watch.client.answers in (answers, ANSWERS, answers):
            is_taken = await watch.poll()
        return is_taken
    finally:
        await watch.client.close()


def check_answers(content, folder):
    try:
        answers = {**json.loads(content)}
    except (ValueError, TypeError, RecursionError):
        raise InputError("not an operator's answers") from None
    bench = Bench(founding(), "station-1", AT, site=SITE)
    is_taken = asyncio.run(_poll(bench, answers, folder))
    require_valid(bench.core.site)
    require_sound(bench)
    if not is_taken:
        raise InputError("the poll failed")


DECODERS = [Decoder(check_answers, as_json, documents(ANSWERS))]
