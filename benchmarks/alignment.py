"""Private set intersection on our oblivious PRF, beside openmined.psi. Both sides' work counts."""

import random
from functools import partial
from types import ModuleType

from benchmarks.inputs import SEED
from benchmarks.measure import best_of_three
from benchmarks.peers import optional
from benchmarks.report import print_table
from common.crypto import oprf

IDS = 10_000


def ours(asked: list[str], held: list[str]) -> set[str]:
    key = oprf.random_scalar()
    tags = {oprf.evaluate_directly(key, each.encode()) for each in held}

    def output(identifier: bytes) -> bytes:
        factor, blinded = oprf.blind(identifier)
        return oprf.unblind(identifier, factor, oprf.evaluate(key, blinded))

    return {each for each in asked if output(each.encode()) in tags}


def openmined(psi: ModuleType, asked: list[str], held: list[str]) -> set[str]:
    client, server = psi.client.CreateWithNewKey(True), psi.server.CreateWithNewKey(True)
    # The quickest of its three structures, and exact, so the false-positive rate is unused.
    setup = server.CreateSetupMessage(1e-9, len(asked), held, psi.DataStructure.RAW)
    response = server.ProcessRequest(client.CreateRequest(asked))
    return {asked[index] for index in client.GetIntersection(setup, response)}


def run() -> None:
    rng, everyone = random.Random(SEED), [f"visit {number}" for number in range(2 * IDS)]
    asked, held = rng.sample(everyone, IDS), rng.sample(everyone, IDS)
    sides = {"CloudletChain": ours}
    if psi := optional("private_set_intersection.python"):
        sides["openmined.psi"] = partial(openmined, psi)
    seconds = {}
    for name, intersect in sides.items():
        found, seconds[name] = best_of_three(intersect, asked, held)
        assert found == set(asked) & set(held), name
    print_table(
        f"alignment: {IDS:,} ids a side",
        ("", "CPU s", "Over ours"),
        ((name, each, each / seconds["CloudletChain"]) for name, each in seconds.items()),
    )
