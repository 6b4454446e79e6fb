"""The soak's own parts. A whole one is too long for every change: see `make soak`."""

import random
import socket
from itertools import pairwise
from types import SimpleNamespace

import pytest

from agent.vehicle.delivery import Participation
from common.brokers import Broker
from tests.soak import plan
from tests.soak.links import open_links
from tests.soak.memory import Use
from tests.soak.referee import Referee
from tests.soak.workload import Order
from tests.support.ledger import a_model
from tests.support.town import TIMEOUT_S


@pytest.mark.parametrize("is_silent", [True, False])
def test_a_partition_stalls_or_resets_the_links_that_cross_it_and_no_others(is_silent):
    with socket.create_server(("127.0.0.1", 0)) as server, open_links() as links:

        def dial(member):
            relay = links.add(member, "cloudlet-1", Broker(*server.getsockname()))
            near = socket.create_connection((relay.host, relay.port), TIMEOUT_S)
            return near, server.accept()[0]

        (cut_off, its_end), (other, other_end) = dial("van-1"), dial("van-2")
        with cut_off, its_end, other, other_end:
            links.cut({"van-1"}, is_silent=is_silent)
            if is_silent:
                cut_off.sendall(b"held")
            other.sendall(b"passed")
            assert other_end.recv(16) == b"passed"
            if is_silent:
                with pytest.raises(BlockingIOError):
                    its_end.recv(16, socket.MSG_DONTWAIT)
            links.cut((), is_silent=is_silent)
            assert its_end.recv(16) == (b"held" if is_silent else b"")


def test_a_seed_fixes_faults_that_spare_some_and_end_in_time():
    rounds = plan.draw(random.Random(1), 200)
    assert rounds == plan.draw(random.Random(1), 200) != plan.draw(random.Random(2), 200)
    for each in rounds:
        assert all(fault.starts < fault.ends <= plan.STORM_UNTIL for fault in each.faults)
        assert not {f.member for f in each.faults if isinstance(f, plan.Kill)} & {*plan.SPARED}
        partitions = [fault for fault in each.faults if isinstance(fault, plan.Partition)]
        assert all(earlier.ends <= later.starts for earlier, later in pairwise(partitions))


@pytest.mark.parametrize("left_out", [0, 1])
def test_the_referee_holds_a_cohort_against_the_acknowledged_uploads(ledger, left_out):
    referee, digests = Referee([plan.FLOOD]), [bytes([n]) * 32 for n in range(len(plan.CARS))]
    for car, digest in zip(plan.CARS, digests, strict=True):
        terms = {"round": 0, "visits": 1, "noise_multiplier": 1.0, "needs_cohort": True}
        stored = {
            "past": [],
            "rounds": [Participation(**terms, digest=digest, is_acknowledged=True)],
        }
        referee.check_car(car, SimpleNamespace(of=lambda name, _, stored=stored: stored[name]), [])
    ledger.open_round(0)
    ledger.add(ledger.cohort(digests[left_out:], strangers=20))
    ledger.add(ledger.model(a_model(ledger.federation, 0, 0.0)))
    held = [each for final in ledger.blocks[1:] for each in final.block.transactions]
    referee.check_ledger("cloudlet-1", held, [Order(0.0, 1.0, held[0].id)])
    assert referee.violations == ["round 0's cohort lacks an acknowledged upload"] * left_out


def test_the_referee_tells_a_leak_from_a_cache_that_fills_and_from_a_peak():
    referee = Referee([])
    referee.check_memory(
        {
            "leak": [Use(70 + second / 100, 14) for second in range(1800)],
            "cache": [Use(70 + min(second, 400) / 10, 14) for second in range(1800)],
            "peak": [Use(70 + 50 * (1500 < second < 1600), 14) for second in range(1800)],
            "sockets": [Use(70, 14 + second // 90) for second in range(1800)],
        }
    )
    assert referee.violations == ["leak has grown by 9.0 MB", "sockets has 10 more files open"]
