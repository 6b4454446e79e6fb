"""The gate: the only code on a device that encrypts private rows for sending.

It checks the plaintext and then encrypts that same plaintext itself, so nothing can change in
between. A failed check latches until an operator clears it: noise that was redrawn until it
passed would no longer be the promised noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpz

from agent.audit import checks
from agent.audit.steps import training_fault
from agent.battery.job import Steps
from agent.config import PrivacyDemands
from common.battery.published import floats_of
from common.battery.training_terms import NOISE_MULTIPLIER, TrainingTerms, update_of
from common.context import Context
from common.crypto import masking
from common.crypto.paillier import Encryptor, encryptor_for
from common.digests import Digest
from common.messages import MaskedUpdate, Upload
from common.model import privacy
from common.model.layout import Integers, Layout, Segment
from common.model.schema import Floats, Party
from common.site import Record


class BlockedError(Exception):
    """The gate let nothing through."""


@dataclass(frozen=True)
class Draft:
    """An upload before encryption, with the evidence for it."""

    round: int
    rows: Integers
    # The segments that come from receipts, and so are already encrypted.
    encrypted: Mapping[Segment, Sequence[mpz]]
    draw: Floats
    # The rows' own sums plus noise, for every slot.
    slots: Integers


class ClearedUpdate(Record, frozen=True):
    """An update to the battery model, which the gate has itself summed from audited steps."""

    model: Digest
    terms: TrainingTerms
    values: bytes


class Gate:
    def __init__(self, context: Context, demands: PrivacyDemands) -> None:
        self._context = context
        self._latch = context.state.table("audit", str)
        self.demands = demands
        self._judged: tuple[privacy.Terms | None, str | None] = (None, None)

    @property
    def refusal(self) -> str | None:
        """Why this device stays out of the latest round, if it does."""
        terms = self._context.federation.round_terms
        if terms != self._judged[0]:
            self._judged = (terms, self._judge(terms))
            if self._judged[1] is not None:
                self._context.log.warning("taking no part on these terms: %s", self._judged[1])
        return self._judged[1]

    @property
    def failure(self) -> str | None:
        return self._latch.get("failure")

    @property
    def is_open(self) -> bool:
        return self.refusal is None and self.failure is None

    def status(self) -> dict[str, object]:
        return {"failure": self.failure, "refusal": self.refusal}

    def clear_failure(self) -> None:
        self._latch.pop("failure", None)

    def _judge(self, terms: privacy.Terms) -> str | None:
        noise, demands = terms.noise_multiplier, self.demands
        if not privacy.meets(noise_multiplier=noise, epsilon=demands.epsilon, delta=demands.delta):
            epsilon = privacy.epsilon_for(noise_multiplier=noise, delta=demands.delta)
            return f"they promise epsilon {epsilon:.3g}, and this device demands {demands.epsilon}"
        if terms.min_cohort < demands.min_cohort:
            return f"they open cohorts of {terms.min_cohort}, under {demands.min_cohort}"
        if terms.max_visits > demands.max_visits:
            return f"they take {terms.max_visits} visits per car, over {demands.max_visits}"
        return None

    def _pass(self, fault: str | None) -> None:
        if fault is not None and self.failure is None:
            self._latch["failure"] = fault
            self._context.log.error("audit failed, uploads stop until `audit clear`: %s", fault)
        if not self.is_open:
            raise BlockedError(self.failure or self.refusal)

    def release_receipt(
        self, layout: Layout, party: Party, row: Integers, encryptor: Encryptor
    ) -> bytes:
        self._pass(checks.clipping_fault(layout.schema, party, row[np.newaxis]))
        return layout.encrypt_receipt(row, encryptor)

    def battery_refusal(self, terms: TrainingTerms) -> str | None:
        if terms.noise_multiplier >= NOISE_MULTIPLIER:
            return None
        return f"they ask for noise {terms.noise_multiplier:g}, under {NOISE_MULTIPLIER}"

    def clear_training(self, model: bytes, terms: TrainingTerms, steps: Steps) -> ClearedUpdate:
        if (refusal := self.battery_refusal(terms)) is not None:
            raise BlockedError(refusal)
        self._pass(training_fault(steps, terms))
        update = update_of(np.stack([floats_of(step.noised) for step in steps]))
        return ClearedUpdate(model, terms, update.astype("<i4").tobytes())

    def _masked(self, update: ClearedUpdate, round_number: int) -> MaskedUpdate:
        federation, car = self._context.federation, self._context.identity.id
        bound_to = MaskedUpdate.context(federation.id, round_number, car)
        values, keys = np.frombuffer(update.values, "<i4"), federation.committee.mask_keys
        return MaskedUpdate(update.model, *masking.mask(values, keys, bound_to))

    def release_upload(self, draft: Draft, update: ClearedUpdate | None = None) -> Upload:
        federation, layout = self._context.federation, self._context.federation.layout
        if len(draft.rows) > federation.terms.max_visits:
            self._pass("the upload holds more visits than a round allows")
        self._pass(checks.clipping_fault(federation.schema, "vehicle", draft.rows))
        self._pass(checks.draw_fault(draft.draw))
        added = draft.slots - layout.plain_slots(draft.rows)
        deviations = layout.slot_deviations(federation.share_deviation)
        self._pass(checks.application_fault(added, draft.draw, deviations))
        encryptor = encryptor_for(layout.key, layout.ciphertext_count)
        ciphertexts = layout.encrypt_upload(draft.slots, draft.encrypted, encryptor)
        masked = None if update is None else self._masked(update, draft.round)
        return Upload(draft.round, federation.committee.epoch, ciphertexts, masked)
