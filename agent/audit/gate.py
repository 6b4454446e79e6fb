"""The gate: the only way to the uplink for anything learned from private data.

It checks the plaintext, encrypts or masks that same plaintext itself, and keeps the result's hash.
The uplink asks it again each time that those bytes are about to leave. A failed check latches until
an operator clears it: noise that was redrawn until it passed would no longer be the promised noise.
"""

import secrets
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import numpy as np
from gmpy2 import mpz

from agent.audit import checks
from agent.audit.checks import Fault
from agent.audit.demands import battery_refusal, station_refusal
from agent.audit.noise import Draws, noise_fault, prints_of
from agent.audit.steps import draws_of, training_fault
from agent.audit.verdicts import Subject, Verdicts
from agent.battery.job import Job, Steps, update_from
from agent.config import PrivacyDemands
from common import receipts
from common.battery.training_terms import TrainingTerms
from common.context import Cleared, Context
from common.crypto import masking
from common.crypto.paillier import Encryptor, encryptor_for
from common.digests import Digest, digest_of
from common.messages import MaskedUpdate, Receipts, Upload
from common.model.layout import Integers, Layout, Segment
from common.model.schema import Floats, Party
from common.schedule import RECEIPT_ROUNDS
from common.site import Record
from common.state import Table

REMEMBERED_UPDATES = 32
BATTERY_UPDATE = "battery update"
CHANGED = Fault("bytes", "what was about to leave is not what was audited")

M = TypeVar("M", Upload, Receipts)


class BlockedError(Exception):
    """The gate let nothing through."""


@dataclass(frozen=True)
class Draft:
    """An upload before encryption, with the evidence for it."""

    round: int
    rows: Integers
    # The segments that come from receipts, and so are already encrypted.
    encrypted: Mapping[Segment, Sequence[mpz]]
    # Standard normal, and far longer than the upload has slots.
    draw: Floats


class ClearedUpdate(Record, frozen=True):
    """An update to the battery model, which the gate has itself summed from audited steps."""

    model: Digest
    terms: TrainingTerms
    values: bytes


class Gate:
    def __init__(self, context: Context, demands: PrivacyDemands) -> None:
        self.demands = demands
        self.verdicts = Verdicts(context)
        self._context = context
        # The hash of what it last cleared, by topic.
        self._cleared = context.state.table("audit_cleared", bytes)
        self._prints = context.state.table("audit_prints", bytes)
        # A seed comes back at a restart, however long ago the last one was.
        self._first_prints = context.state.table("audit_first_prints", bytes)
        self._has_drawn = False
        # The hashes of the receipts that it has sealed and not yet released, by period.
        self._sealed: dict[int, set[bytes]] = defaultdict(set)
        context.may_leave = self._may_leave

    @property
    def refusal(self) -> str | None:
        """Why this device stays out of the latest round, if it does."""
        if (fault := station_refusal(self._context.federation.round_terms, self.demands)) is None:
            return None
        self.verdicts.refused("upload", fault)
        return fault.detail

    @property
    def failure(self) -> str | None:
        return None if self.verdicts.failure is None else self.verdicts.failure.detail

    @property
    def is_open(self) -> bool:
        return self.refusal is None and self.failure is None

    def status(self) -> dict[str, object]:
        totals = {"passed": 0, "failed": 0} | self.verdicts.totals()
        is_blocked = self.failure is not None
        return {
            "failure": self.failure,
            "refusal": self.refusal,
            "is_blocked": is_blocked,
            **totals,
        }

    def _pass(self, subject: Subject, fault: Fault | None) -> None:
        if fault is not None:
            self.verdicts.failed(subject, fault)
        if not self.is_open:
            raise BlockedError(self.failure or self.refusal)

    @staticmethod
    def _remember(table: Table[bytes], draws: Draws, tensors: Sequence[int]) -> None:
        table[secrets.token_hex(8)] = prints_of(draws, tensors)[:, 0].tobytes()
        table.keep_newest(REMEMBERED_UPDATES)

    @property
    def _earlier_prints(self) -> bytes:
        return b"".join([*self._prints.values(), *self._first_prints.values()])

    def _clear(self, message: M) -> Cleared[M]:
        self._cleared[self._context.topic_of(message)] = digest_of(msgspec.msgpack.encode(message))
        return Cleared(message)

    def _may_leave(self, topic: str, body: bytes) -> bool:
        if self._cleared.get(topic) != digest_of(body):
            self._context.outbox.discard(topic)
            self.verdicts.failed("gate", CHANGED)
        return self.is_open

    def seal_receipt(
        self,
        layout: Layout,
        party: Party,
        row: Integers | None,
        encryptor: Encryptor,
        locks: Sequence[bytes],
        period: int,
    ) -> bytes:
        """With no row, it is padding."""
        body = bytes(layout.receipt_ciphertexts(party) * layout.key.ciphertext_bytes)
        if row is not None:
            self._pass("receipts", checks.clipping_fault(layout.schema, party, row[np.newaxis]))
            body = layout.encrypt_receipt(row, encryptor)
        self._sealed[period].add(digest_of(sealed := receipts.seal_receipt(body, locks, period)))
        return sealed

    def release_receipts(self, period: int, parts: Sequence[Receipts]) -> list[Cleared[Receipts]]:
        posted = {digest_of(sealed) for part in parts for sealed in part.sealed}
        self._pass("receipts", None if posted <= self._sealed.pop(period, set()) else CHANGED)
        # What a failed audit or a new key cut short.
        for abandoned in [each for each in self._sealed if each < period - RECEIPT_ROUNDS]:
            del self._sealed[abandoned]
        self.verdicts.passed("receipts", f"{len(posted)} for period {period}, padding included")
        return [self._clear(part) for part in parts]

    def clear_training(self, model: bytes, job: Job, steps: Steps) -> ClearedUpdate:
        terms = job.terms
        if (refusal := battery_refusal(terms)) is not None:
            raise BlockedError(refusal.detail)
        self._pass("battery update", training_fault(steps, job, self._earlier_prints))
        self._remember(self._prints, draws_of(steps, terms), steps[0].tensors)
        values = update_from(steps)
        update = ClearedUpdate(model, terms, values.astype("<i4").tobytes())
        self._cleared[BATTERY_UPDATE] = digest_of(update)
        self.verdicts.passed(
            "battery update", f"{terms.steps} steps at noise {terms.noise_multiplier:g}"
        )
        return update

    def _masked(self, update: ClearedUpdate, round_number: int) -> MaskedUpdate:
        is_same = self._cleared.pop(BATTERY_UPDATE, None) == digest_of(update)
        self._pass("battery update", None if is_same else CHANGED)
        federation, car = self._context.federation, self._context.identity.id
        bound_to = MaskedUpdate.context(federation.id, round_number, car)
        values, keys = np.frombuffer(update.values, "<i4"), federation.committee.mask_keys
        return MaskedUpdate(update.model, *masking.mask(values, keys, bound_to))

    def noised(self, draft: Draft) -> Integers:
        """The rows' own sums plus audited noise, for every slot. Raises BlockedError."""
        federation, layout = self._context.federation, self._context.federation.layout
        if len(draft.rows) > federation.terms.max_visits:
            self._pass("upload", Fault("record", "it holds more visits than a round allows"))
        if len(draft.draw) < max(checks.AUDITED_DRAW, layout.slot_count):
            self._pass("upload", Fault("record", "the noise has too few values to measure"))
        draws, tensors = draft.draw[np.newaxis], [len(draft.draw)]
        self._pass("upload", checks.clipping_fault(federation.schema, "vehicle", draft.rows))
        self._pass("upload", noise_fault(draws, tensors, self._earlier_prints))
        self._remember(self._prints if self._has_drawn else self._first_prints, draws, tensors)
        self._has_drawn = True
        # Picked after the audit, so that no fault can keep to the few values that are used.
        places = secrets.SystemRandom().sample(range(len(draft.draw)), layout.slot_count)
        noise = draft.draw[places] * layout.slot_deviations(federation.share_deviation)
        return layout.plain_slots(draft.rows) + np.rint(noise).astype(np.int64)

    def release_upload(self, draft: Draft, update: ClearedUpdate | None = None) -> Cleared[Upload]:
        slots = self.noised(draft)
        federation, layout = self._context.federation, self._context.federation.layout
        masked = None if update is None else self._masked(update, draft.round)
        encryptor = encryptor_for(layout.key, layout.ciphertext_count)
        ciphertexts = layout.encrypt_upload(slots, draft.encrypted, encryptor)
        beside = "" if update is None else ", with a battery update"
        self.verdicts.passed(
            "upload", f"{len(draft.rows)} visit(s) for round {draft.round}{beside}"
        )
        return self._clear(Upload(draft.round, federation.committee.epoch, ciphertexts, masked))
