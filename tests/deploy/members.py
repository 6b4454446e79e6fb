"""The folders of a cloudlet, a vehicle and a station, made without starting anything."""

import shutil
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from cloudletchain import member_files
from cloudletchain.founders import write_founders
from common.founding import found
from common.model.privacy import default_terms
from common.model.schema import station_schema
from common.schedule import WEEK_S, Schedule
from tests.support.daemons import ALARMING, Daemon
from tests.support.federation import TOWN
from tests.support.town import free_brokers

FORECOURT = next(site for site in TOWN.sites if site.kind == "fuel")


@cache
def _founding(tick_s):
    return found(
        brokers=free_brokers(1),
        schema=station_schema(),
        terms=default_terms(),
        schedule=Schedule.every(WEEK_S, starts_at=int(time.time()), tick_s=tick_s),
        key_bits=2048,
        sites=[FORECOURT],
        vehicles=1,
    )


@contextmanager
def members(tick_s=0.1):
    """By role, each yet to be started."""
    founding = _founding(tick_s)
    brokers = {each.id: each.broker for each in founding.federation.roster.cloudlets}
    # Short, since the path of a Unix socket is limited to about 100 bytes.
    folder = Path(tempfile.mkdtemp())
    configs = write_founders(founding, None, folder / "f")
    daemons = {role: Daemon(configs[f"{role}-1"]) for role in ("cloudlet", "vehicle", "station")}
    for role, site in (("vehicle", None), ("station", FORECOURT)):
        daemons[role].config.write_bytes(member_files.config_text(role, brokers, site=site))
    try:
        yield daemons
        assert not any(each.logged(word) for each in daemons.values() for word in ALARMING)
    finally:
        for each in daemons.values():
            each.kill()
        shutil.rmtree(folder)
