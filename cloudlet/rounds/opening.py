"""Opens the product of a round's final cohort, and nothing else.

Two opened cohorts for one round would reveal their difference. The ledger holds one, so that is the
only product that a committee member ever answers for. Every cloudlet combines the answers itself.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

import numpy as np
from gmpy2 import mpz

from cloudlet.chain.chain import Chain
from cloudlet.rounds.uploads import HeldUpload, Uploads
from common.context import Context
from common.core import Duty, Handlers
from common.crypto import threshold
from common.digests import DIGEST_BYTES
from common.errands import Job, aside
from common.errors import BadMessageError
from common.federation import Federation
from common.messages import Shares
from common.model.layout import Integers, Layout
from common.model.privacy import largest_upload_slot
from common.model.published import Model, objective_of, theta_of
from common.model.schema import Schema
from common.model.solver import Objective, Solver
from common.sequences import chunks
from common.wire import Signed


class Rules(Protocol):
    """What of a federation goes into its model."""

    @property
    def schema(self) -> Schema: ...
    @property
    def layout(self) -> Layout: ...
    @property
    def share_deviation(self) -> float: ...
    @property
    def forgetting(self) -> float: ...
    @property
    def solver(self) -> Solver: ...


def next_model(
    federation: Rules,
    previous: Model | None,
    round_number: int,
    cohort_size: int,
    slots: Integers,
) -> Model:
    """Fold a round's opened slots into the earlier rounds' sums, and solve."""
    schema = federation.schema
    sums, visits = federation.layout.sums(slots)
    variance = cohort_size * (federation.share_deviation * federation.share_deviation)
    if previous is not None:
        # Members must agree on the sums to the bit. Multiplication does that; pow may not.
        kept = math.prod([federation.forgetting] * (round_number - previous.round))
        sums = sums + kept * objective_of(schema, previous).sums
        visits += kept * previous.visits
        variance += kept * kept * previous.noise_variance
    objective = Objective(schema, sums, variance)
    if federation.solver == "newton":
        theta = objective.newton_step()
    else:
        theta = objective.gradient_step(theta_of(schema, previous))
    return Model(
        round=round_number,
        cohort_size=cohort_size,
        visits=visits,
        noise_variance=variance,
        sums=tuple(sums.ravel().tolist()),
        theta=tuple(theta.ravel().tolist()),
    )


@dataclass
class Unsealing:
    """One cohort, on its way from uploads to sums."""

    round: int
    roll: list[bytes]
    # None until all are here.
    uploads: list[HeldUpload] | None = None
    product: list[mpz] | None = None
    own: Shares | None = None
    is_decrypting: bool = False
    is_opened: bool = False
    # None if they were out of range.
    slots: Integers | None = None
    # The answers that were last tried together, by member.
    tried: dict[str, dict[int, bytes]] = field(default_factory=dict)


class Opening(Duty):
    def __init__(self, context: Context, chain: Chain, uploads: Uploads) -> None:
        super().__init__(context)
        self.current: Unsealing | None = None
        self._chain = chain
        self._uploads = uploads
        # Each member's latest. It may come before the block that commits its cohort.
        self._shares: dict[str, Shares] = {}

    def handlers(self) -> Handlers:
        return {Shares: self._on_shares}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(Shares, "+")]

    def _on_shares(self, signed: Signed[Shares]) -> None:
        if signed.sender not in self.federation.committee.members:
            raise BadMessageError("forged", "the sender is not on the committee")
        current = self.federation.progress.round
        if current is not None and signed.message.round == current.number:
            self._shares[signed.sender] = signed.message

    def on_ledger(self) -> None:
        current = self.federation.progress.round
        if current is None or current.cohort is None:
            self.current = None
        elif self.current is None or self.current.round != current.number:
            roll = chunks(self._chain.annexes[current.cohort.root], DIGEST_BYTES)
            self.current = Unsealing(current.number, roll)

    def tick(self) -> None:
        if self.current is not None and self.current.own is not None:
            self.context.send(self.current.own)

    def advance(self) -> None:
        cohort = self.current
        if cohort is None or cohort.is_opened or cohort.is_decrypting:
            return
        if cohort.product is not None:
            self._open(cohort, cohort.product)
        elif cohort.uploads is None and not self._uploads.is_fetching:
            uploads = self._uploads.gather(cohort.roll, self._chain.head.header.miner)
            if uploads is not None and len({each.car for each in uploads}) == len(uploads):
                cohort.uploads = uploads
                self.context.jobs.append(self._multiply(self.federation, cohort, uploads))

    def _multiply(
        self, federation: Federation, cohort: Unsealing, uploads: list[HeldUpload]
    ) -> Job:
        layout = federation.layout
        product = [mpz(1)] * layout.ciphertext_count
        for each in uploads:
            product = layout.add([product, layout.key.split(each.upload.ciphertexts)])
            yield None
        secrets = federation.committee.secrets_of(self.context.identity)
        answer: dict[int, bytes] = {}
        for number, piece in secrets.pieces.items() if secrets else ():
            pieces = {number: int.from_bytes(piece)}
            answer |= yield from aside(partial(threshold.answer, layout.key, pieces, product))
        cohort.product = product
        if answer and cohort is self.current:
            cohort.own = self._shares[self.context.identity.id] = Shares(cohort.round, answer)
            self.context.send(cohort.own)

    def _open(self, cohort: Unsealing, product: list[mpz]) -> None:
        answers = {
            member: s.pieces for member, s in self._shares.items() if s.round == cohort.round
        }
        if answers != cohort.tried:
            cohort.tried, cohort.is_decrypting = answers, True
            self.context.jobs.append(self._decrypt(self.federation, cohort, product))

    def _decrypt(self, federation: Federation, cohort: Unsealing, product: list[mpz]) -> Job:
        plaintexts = yield from aside(partial(_plaintexts, federation, product, cohort.tried))
        cohort.is_decrypting = False
        if isinstance(plaintexts, ValueError):
            self.context.log.error("round %d: more members answer wrongly than may", cohort.round)
        if not isinstance(plaintexts, list):
            return
        cohort.is_opened, cohort.slots = True, _in_range(federation, plaintexts, len(cohort.roll))
        if cohort.slots is None:
            self.context.log.error("round %d: a device broke the protocol; no model", cohort.round)


def _plaintexts(
    federation: Federation, product: list[mpz], answers: dict[str, dict[int, bytes]]
) -> list[int] | ValueError | None:
    """None until enough members agree."""
    key, committee = federation.layout.key, federation.committee
    try:
        roots = threshold.combine(key, committee.members, committee.faults, answers)
        if roots is None:
            return None
        return [threshold.decrypt(key, *pair) for pair in zip(product, roots, strict=True)]
    except ValueError as error:
        return error


def _in_range(federation: Federation, plaintexts: list[int], cohort_size: int) -> Integers | None:
    """The slots, unless no cohort that follows the protocol could have given them."""
    faults = federation.committee.faults
    bound = largest_upload_slot(federation.schema, federation.round_terms, committee_faults=faults)
    try:
        slots = federation.layout.unpack(plaintexts)
    except ValueError:
        return None
    return slots if np.abs(slots).max() <= cohort_size * bound else None
