"""A victim's daemon, and what is changed in it: nothing of how it stores, or when."""

import hashlib
import json
import logging
from contextlib import ExitStack, contextmanager

import numpy as np

from agent import light_client
from agent.battery import child
from agent.battery.job import update_from
from agent.config import StationConfig, VehicleConfig
from agent.station.daemon import run_station
from agent.station.receipts import ReceiptDesk
from agent.vehicle.daemon import run_vehicle
from cloudlet.chain import store
from cloudlet.config import CloudletConfig
from cloudlet.daemon import run_cloudlet
from common import database, storage, wire
from common.battery.published import floats_of
from common.config import load_config
from common.core import Core
from common.model.layout import Layout
from common.network import Network
from tests.crashes.plan import CAR, CLOUDLET, STATION
from tests.support.battery import honest_steps

DAEMONS = {
    CAR: (run_vehicle, VehicleConfig),
    STATION: (run_station, StationConfig),
    CLOUDLET: (run_cloudlet, CloudletConfig),
}


def run(role, config):
    """As `agent run` and `node run` do, whose parsing would be half of a restart."""
    logging.basicConfig(level=logging.INFO, format="%(levelname)s %(name)s: %(message)s")
    run_daemon, config_type = DAEMONS[role]
    run_daemon(load_config(config, config_type))


def fingerprint(content):
    return hashlib.sha256(content).hexdigest()[:16]


def makes_an_upload(writes):
    return {"rounds", "outbox"} <= {each.table for each in writes if each.value is not None}


def _moments_of_commit(writes):
    return ["store upload"] if makes_an_upload(writes) else {f"commit {w.table}" for w in writes}


def report_moments(lighter):
    def hook(owner, name, moments_of, around=ExitStack):
        original = getattr(owner, name)

        def hooked(self, *arguments, **options):
            lighter.reach(*(moments := moments_of(*arguments)))
            with around() if moments else ExitStack():
                return original(self, *arguments, **options)

        setattr(owner, name, hooked)

    @contextmanager
    def open_database(*arguments):
        with ExitStack() as stack:
            lighter.reach("open")
            with lighter.in_sqlite():
                db = stack.enter_context(database.open_database(*arguments))
            yield db

    storage.open_database = store.open_database = open_database
    in_sqlite = lighter.in_sqlite
    hook(storage.Storage, "commit", _moments_of_commit, in_sqlite)
    hook(store.LedgerStore, "extend", lambda _: ["store blocks"], in_sqlite)
    hook(Network, "send", lambda packets: {f"send {wire.kind_of(p.topic)}" for p in packets})
    hook(Core, "receive", lambda topic, *_: [f"receive {wire.kind_of(topic)}"])
    hook(ReceiptDesk, "_seal", lambda *_: ["seal"])


def leave_out_noise():
    """So that the committee's key shows exactly which visits an upload holds."""
    Layout.slot_deviations = lambda self, _: np.zeros(self.slot_count)


def ask_again_soon():
    """A request to a dead cloudlet would otherwise cost seconds."""
    light_client.FIRST_PATIENCE_S = 0.1


def log_training(folder, *, uses_torch):
    """Notes which windows went into each update, before the agent learns of that update."""
    train_in_child = child._train_once

    async def train(job):
        steps = await train_in_child(job) if uses_torch else honest_steps(job.terms)
        values = update_from(steps)
        windows = floats_of(job.windows).reshape(len(floats_of(job.health)), -1)
        entry = {
            "update": fingerprint(values.astype("<i4").tobytes()),
            "steps": len(steps),
            "windows": [fingerprint(each.tobytes()) for each in windows],
        }
        # Renamed into place, so that no kill leaves half of it.
        (draft := folder / "draft").write_text(json.dumps(entry))
        draft.rename(folder / f"trained-{entry['update']}.json")
        return steps

    child._train_once = train
    if not uses_torch:
        child.can_train = lambda: True
