"""From the operator's sending a transaction until its block is final in every cloudlet's ledger."""

import time
from collections.abc import Sequence
from functools import partial

import msgspec

from cloudlet.core import CloudletCore
from common import mqtt, wire
from common.founding import Founding
from common.ledger.messages import Submission
from common.ledger.transactions import Revoke, Transaction
from common.members import OPERATOR
from common.site import Record
from firmware_sim.evaluation.paper.live import Links, open_live_stage, until
from firmware_sim.evaluation.paper.spread import Spread
from firmware_sim.stage import KEEPALIVE_S


class BlockTime(Record, frozen=True):
    cloudlets: int
    links: Links
    time: Spread


def _submission(founding: Founding, height: int) -> tuple[str, bytes]:
    """It cancels a token. Registering a cloudlet would change the number that is being measured."""
    federation, operator = founding.federation.id, founding.identities[OPERATOR]
    signed = Transaction.signed(federation, Revoke(f"token-{height}"), operator.signing_key)
    topic = wire.topic(federation, Submission, OPERATOR)
    body = msgspec.msgpack.encode(Submission((signed,)))
    return topic, wire.sign(federation, operator, topic, body, time.time_ns() // 1000)


def _have_reached(cores: Sequence[CloudletCore], height: int) -> bool:
    return all(core.chain.height >= height for core in cores)


async def measure_blocks(cloudlets: int, links: Links, blocks: int) -> BlockTime:
    seconds = []
    async with open_live_stage(cloudlets, links) as stage:
        brokers = stage.brokers[OPERATOR]
        cores = [stage.start_cloudlet(name) for name in brokers]
        await stage.connect()
        first = next(iter(brokers.values()))
        async with mqtt.connection(first, OPERATOR, None, KEEPALIVE_S) as operator:
            for height in range(1, blocks + 1):
                topic, payload = _submission(stage.founding, height)
                started = time.perf_counter()
                await operator.publish(topic, payload, 1)
                await until(f"block {height}", partial(_have_reached, cores, height))
                seconds.append(time.perf_counter() - started)
                # Or the tail of one block's votes would count towards the next.
                await stage.settle()
    return BlockTime(cloudlets, links, Spread.of(seconds))
