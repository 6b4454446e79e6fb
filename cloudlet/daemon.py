"""Runs a cloudlet as a process, with its ledger and its broker."""

from functools import partial
from typing import TYPE_CHECKING

from cloudlet.broker.process import prepare, run_broker
from cloudlet.chain.store import open_ledger
from cloudlet.config import CloudletConfig
from cloudlet.core import CloudletCore
from common.config import load_membership
from common.daemon import Companion, run_daemon
from common.shell import Shell

if TYPE_CHECKING:
    from common.web.app import Page


def _page(shell: Shell) -> "Page":
    from cloudlet.page.api import operator_page

    return operator_page(shell)


def run_cloudlet(config: CloudletConfig) -> None:
    membership, own = load_membership(config), config.mosquitto
    with open_ledger(config.ledger_file, membership.genesis) as ledger:
        beside: list[Companion] = []
        if own is not None:
            # Under the ledger's lock, so that a second daemon hears of the first, not of its port.
            program = prepare(own)
            beside.append(lambda _, renewal: run_broker(program, own, renewal))
        build = partial(CloudletCore, archive=ledger)
        run_daemon(config, membership, build, *beside, page_for=_page, store_blocks=ledger.extend)
