"""Private set intersection on our oblivious PRF, beside openmined.psi. Both sides' work counts."""

import random
from functools import partial
from types import ModuleType

from benchmarks.inputs import SEED
from benchmarks.measure import best_in_turn
from benchmarks.peers import optional
from benchmarks.report import print_table
from common.crypto import oprf
from common.sequences import chunks

# A car's query, and a large `fit`.
SIZES = (30, 10_000)


def ours(asked: list[str], held: list[str]) -> set[str]:
    key = oprf.random_scalar()
    tags = {oprf.evaluate_directly(key, each.encode()) for each in held}
    factors, points = zip(*(oprf.blind(each.encode()) for each in asked), strict=True)
    answers = chunks(oprf.evaluate(key, b"".join(points)), oprf.POINT_BYTES)
    return {
        each
        for each, factor, answer in zip(asked, factors, answers, strict=True)
        if oprf.unblind(each.encode(), factor, answer) in tags
    }


def openmined(psi: ModuleType, asked: list[str], held: list[str]) -> set[str]:
    client, server = psi.client.CreateWithNewKey(True), psi.server.CreateWithNewKey(True)
    # The quickest of its three structures, and exact, so the false-positive rate is unused.
    setup = server.CreateSetupMessage(1e-9, len(asked), held, psi.DataStructure.RAW)
    response = server.ProcessRequest(client.CreateRequest(asked))
    return {asked[index] for index in client.GetIntersection(setup, response)}


def run() -> None:
    sides, rng, rows = {"CloudletChain": ours}, random.Random(SEED), []
    if psi := optional("private_set_intersection.python"):
        sides["openmined.psi"] = partial(openmined, psi)
    for size in SIZES:
        everyone = [f"visit {number}" for number in range(2 * size)]
        asked, held = rng.sample(everyone, size), rng.sample(everyone, size)
        timings = best_in_turn(*(partial(each, asked, held) for each in sides.values()))
        for name, (found, seconds) in zip(sides, timings, strict=True):
            assert found == set(asked) & set(held), name
            rows.append((f"{size:,}", name, 1000 * seconds, seconds / timings[0][1]))
    print_table("alignment", ("Ids a side", "", "CPU ms", "Over ours"), rows)
