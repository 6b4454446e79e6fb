"""Unmasks the sum of the final cohort's battery updates, averages it, and tries the new model."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from cloudlet.chain.chain import Chain
from cloudlet.rounds.opening import Opening
from cloudlet.rounds.uploads import HeldUpload
from common.battery import training_terms
from common.battery.published import CheckSet
from common.battery.training_terms import FEWEST_UPDATES, LARGEST_VALUE, MOST_UPDATES, Update
from common.battery.windows import SMALL
from common.context import Context
from common.core import Duty, Handlers
from common.crypto import masking, threshold
from common.errands import Job, aside
from common.errors import BadMessageError
from common.federation import BatteryVerdict, Federation
from common.ledger.transactions import PublishBattery, Transaction
from common.messages import MaskedUpdate, Streams
from common.model.published import model_digest
from common.wire import Signed

# Machines differ in a model's last digits. So near the bar, a validator takes either verdict.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Outcome:
    verdict: BatteryVerdict
    model: bytes = b""
    is_close: bool = False

    def _action(self, round_number: int, verdict: BatteryVerdict) -> PublishBattery:
        digest = model_digest(self.model) if verdict == "accepted" else None
        return PublishBattery(round_number, verdict, digest)

    def transaction(self, round_number: int) -> Transaction:
        action = self._action(round_number, self.verdict)
        return Transaction.unsigned(action, self.model if action.digest else b"")

    def allows(self, action: PublishBattery) -> bool:
        verdicts: tuple[BatteryVerdict, ...] = (
            ("accepted", "worse") if self.is_close else (self.verdict,)
        )
        return any(action == self._action(action.round, each) for each in verdicts)


def outcome_of(
    federation: Federation, annexes: Mapping[bytes, bytes], total: Update, count: int
) -> Outcome:
    # A cloudlet whose fleet trains no battery model never loads ONNX.
    from common.battery.acceptance import excess_error
    from common.battery.health import HealthModel

    progress, start = federation.progress, federation.progress.battery_start
    assert start is not None
    if np.abs(total.astype(np.int64)).max() > count * LARGEST_VALUE:
        return Outcome("out-of-range")
    first, last = (
        HealthModel.from_published(annexes[progress.battery_lineage[at]]) for at in (0, -1)
    )
    new = last.holding(training_terms.averaged(last.weights, total, count, start.terms))
    excess = excess_error(new, last, first, CheckSet.decode(annexes[start.checks]), start.terms)
    return Outcome("accepted" if excess <= 0 else "worse", new.published(), abs(excess) < TOLERANCE)


@dataclass
class Unmasking:
    round: int
    count: int = 0
    # None until every update has been added.
    total: masking.Words | None = None
    own: Streams | None = None
    tried: dict[str, dict[int, bytes]] = field(default_factory=dict)
    is_unmasked: bool = False


class Averaging(Duty):
    def __init__(self, context: Context, chain: Chain, opening: Opening) -> None:
        super().__init__(context)
        # Set only while the round waits for it.
        self.outcome: Outcome | None = None
        self._chain = chain
        self._opening = opening
        self._current: Unmasking | None = None
        # Each member's latest. It may come before the block that commits its cohort.
        self._streams: dict[str, Streams] = {}

    def handlers(self) -> Handlers:
        return {Streams: self._on_streams}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(Streams, "+")]

    def _on_streams(self, signed: Signed[Streams]) -> None:
        if signed.sender not in self.federation.committee.members:
            raise BadMessageError("forged", "the sender is not on the committee")
        if any(len(each) != 4 * SMALL.parameters for each in signed.message.pieces.values()):
            raise BadMessageError("malformed", "a stream does not fit the model")
        current = self.federation.progress.round
        if current is not None and signed.message.round == current.number:
            self._streams[signed.sender] = signed.message

    def on_ledger(self) -> None:
        current, ours = self.federation.progress.round, self._current
        if ours and not (current and current.trains_battery and current.number == ours.round):
            self._current, self.outcome = None, None

    def tick(self) -> None:
        if self._current is not None and self._current.own is not None:
            self.context.send(self._current.own)

    def advance(self) -> None:
        current, cohort = self.federation.progress.round, self._opening.current
        if current is None or not current.trains_battery or self.outcome is not None:
            return
        if self._current is None and cohort is not None and cohort.uploads is not None:
            self._current = Unmasking(current.number)
            self.context.jobs.append(self._add(self.federation, self._current, cohort.uploads))
        elif self._current is not None and self._current.total is not None:
            self._open(self._current, self._current.total)

    def _add(self, federation: Federation, cohort: Unmasking, uploads: list[HeldUpload]) -> Job:
        secrets = federation.committee.secrets_of(self.context.identity)
        keys = (
            {n: X25519PrivateKey.from_private_bytes(k) for n, k in secrets.mask_keys.items()}
            if secrets
            else {}
        )
        total = np.zeros(SMALL.parameters, "<u4")
        streams = {piece: np.zeros_like(total) for piece in keys}
        for held in uploads:
            if (update := held.upload.battery) is not None and cohort.count < MOST_UPDATES:
                cohort.count += 1
                total += masking.words_of(update.masked)
                bound_to = MaskedUpdate.context(federation.id, cohort.round, held.car)
                for piece, key in keys.items():
                    streams[piece] += masking.stream_of(
                        key, piece, update.seeds[piece], bound_to, len(total)
                    )
                    yield None
            yield None
        cohort.total = total
        if keys and cohort is self._current and cohort.count >= FEWEST_UPDATES:
            cohort.own = Streams(cohort.round, {n: each.tobytes() for n, each in streams.items()})
            self._streams[self.context.identity.id] = cohort.own
            self.context.send(cohort.own)

    def _open(self, cohort: Unmasking, total: masking.Words) -> None:
        if cohort.count < FEWEST_UPDATES:
            self.outcome = Outcome("too-few")
            return
        committee = self.federation.committee
        answers = {
            member: s.pieces for member, s in self._streams.items() if s.round == cohort.round
        }
        if cohort.is_unmasked or answers == cohort.tried:
            return
        cohort.tried = answers
        if (streams := threshold.agreed(committee.members, committee.faults, answers)) is not None:
            cohort.is_unmasked = True
            self.context.jobs.append(self._judge(cohort, masking.unmask(total, streams)))

    def _judge(self, cohort: Unmasking, summed: Update) -> Job:
        if cohort is not self._current:
            return
        annexes = dict(self._chain.annexes)
        outcome = yield from aside(
            partial(outcome_of, self.federation, annexes, summed, cohort.count)
        )
        if cohort is self._current:
            self.outcome = outcome
            self.context.log.info(
                "round %d: %d battery updates, %s", cohort.round, cohort.count, outcome.verdict
            )
