"""Runs a cloudlet as a process, with its ledger and its broker."""

from functools import partial

from cloudlet.broker.process import prepare, run_broker
from cloudlet.chain.store import open_ledger
from cloudlet.config import CloudletConfig
from cloudlet.core import CloudletCore
from common.config import load_membership
from common.daemon import run_daemon


def run_cloudlet(config: CloudletConfig) -> None:
    membership, own = load_membership(config), config.mosquitto
    with open_ledger(config.ledger_file, membership.genesis) as ledger:
        # Under the ledger's lock, so that a second daemon is told of the first, not of its port.
        beside = [] if own is None else [partial(run_broker, prepare(own), own)]
        build = partial(CloudletCore, archive=ledger)
        run_daemon(config, membership, build, *beside, store_blocks=ledger.extend)
