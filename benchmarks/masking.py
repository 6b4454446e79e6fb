"""A device's work to mask one update, beside a Flower SecAgg+ client's. Both sums are checked."""

import os
from types import ModuleType
from typing import Any, NamedTuple

import msgspec
import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from benchmarks.inputs import SEED
from benchmarks.measure import timed
from benchmarks.peers import optional
from benchmarks.report import figure, print_table
from common.battery.stretches import Floats
from common.battery.training_terms import SCALE, update_of
from common.battery.windows import PAPER, SMALL
from common.crypto import masking
from common.messages import MaskedUpdate

# Each of Flower's has all the others for neighbours.
DEVICES = 11
# Of a committee of four.
PIECES = 4
# Flower's defaults.
CLIPPING_RANGE, TARGET_RANGE, MOD_RANGE = 8.0, 2**22, 2**32


class Cost(NamedTuple):
    """A time is the least of the devices'."""

    masking_s: float
    round_s: float
    bytes_sent: int


def ours(updates: Floats) -> tuple[Floats, Cost]:
    keys, context = [X25519PrivateKey.generate() for _ in range(PIECES)], b"a device and a round"
    public = [key.public_key().public_bytes_raw() for key in keys]

    def upload(update: Floats) -> bytes:
        masked = masking.mask(update_of([update]), public, context)
        return msgspec.msgpack.encode(MaskedUpdate(bytes(32), *masked))

    uploads, seconds = zip(*(timed(upload, each) for each in updates), strict=True)
    sent = [msgspec.msgpack.decode(each, type=MaskedUpdate) for each in uploads]
    streams = (
        masking.stream_of(key, piece, each.seeds[piece], context, updates.shape[1]).tobytes()
        for piece, key in enumerate(keys)
        for each in sent
    )
    total = masking.unmask(sum(masking.words_of(each.masked) for each in sent), streams)
    return total / SCALE, Cost(min(seconds), min(seconds), len(uploads[0]))


def _bytes_in(value: object) -> int:
    """Only the keys, shares and vectors in a reply, with no framing."""
    if isinstance(value, dict | list):
        return sum(map(_bytes_in, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, bytes) else 0


def flower(mod: ModuleType, updates: Floats) -> tuple[Floats, Cost]:
    """Its client's four stages, called directly, which spares it its messages and saved state."""
    from flwr.common import bytes_to_ndarray, ndarrays_to_parameters
    from flwr.common.secure_aggregation.quantization import dequantize

    key, ids = mod.Key, list(range(DEVICES))
    states = [mod.SecAggPlusState(nid=each) for each in ids]
    stage_seconds, sent = [], []

    def stage(function: Any, arguments: list[tuple[Any, ...]]) -> Any:
        calls = (timed(function, state, *own) for state, own in zip(states, arguments, strict=True))
        replies, seconds = zip(*calls, strict=True)
        stage_seconds.append(min(seconds))
        sent.append(replies[0])
        return replies

    setup = {
        key.SAMPLE_NUMBER: DEVICES,
        key.SHARE_NUMBER: DEVICES,
        key.THRESHOLD: DEVICES // 2 + 1,
        key.CLIPPING_RANGE: CLIPPING_RANGE,
        key.TARGET_RANGE: TARGET_RANGE,
        key.MOD_RANGE: MOD_RANGE,
        key.MAX_WEIGHT: 1.0,
    }
    keys = {
        str(each): [reply[key.PUBLIC_KEY_1], reply[key.PUBLIC_KEY_2]]
        for each, reply in enumerate(stage(mod._setup, [(setup,)] * DEVICES))
    }
    shares = [
        dict(zip(reply[key.DESTINATION_LIST], reply[key.CIPHERTEXT_LIST], strict=True))
        for reply in stage(mod._share_keys, [(keys,)] * DEVICES)
    ]

    def inbox(device: int) -> dict[str, list[Any]]:
        others = [each for each in ids if each != device]
        return {key.SOURCE_LIST: others, key.CIPHERTEXT_LIST: [shares[o][device] for o in others]}

    masked = stage(
        mod._collect_masked_vectors,
        [(inbox(each), 1, ndarrays_to_parameters([updates[each]])) for each in ids],
    )
    stage(mod._unmask, [({key.ACTIVE_NODE_ID_LIST: ids, key.DEAD_NODE_ID_LIST: []},)] * DEVICES)

    # Each vector follows its weight. Its server would rebuild these seeds from the shares.
    total = sum(
        bytes_to_ndarray(reply[key.MASKED_PARAMETERS][1])
        - mod.pseudo_rand_gen(state.rd_seed, MOD_RANGE, [(1,), updates.shape[1:]])[1]
        for reply, state in zip(masked, states, strict=True)
    )
    (shifted,) = dequantize([total % MOD_RANGE], CLIPPING_RANGE, TARGET_RANGE)
    cost = Cost(stage_seconds[2], sum(stage_seconds), _bytes_in(sent))
    return shifted - (DEVICES - 1) * CLIPPING_RANGE, cost


def run() -> None:
    os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
    mod = optional("flwr.client.mod.secure_aggregation.secaggplus_mod")
    rng, rows = np.random.default_rng(SEED), []
    for count in (SMALL.parameters, 200_000, PAPER.parameters):
        updates = rng.standard_normal((DEVICES, count), np.float32)
        sides = {"CloudletChain": ours(updates)}
        if mod:
            sides["Flower"] = flower(mod, updates)
        for name, (total, cost) in sides.items():
            assert np.allclose(total, updates.sum(axis=0), atol=DEVICES / SCALE), name
            triples = zip(cost, sides["CloudletChain"][1], (1000, 1000, 0.001), strict=True)
            cells = (
                f"{figure(each * unit)} ({figure(each / own)}x)" for each, own, unit in triples
            )
            rows.append((f"{count:,}", name, *cells))
    print_table(
        f"masking: one device's cost (over ours), with {DEVICES - 1} neighbours or {PIECES} pieces",
        ("Parameters", "", "Masking, CPU ms", "Whole round, CPU ms", "Sent, kB"),
        rows,
    )
