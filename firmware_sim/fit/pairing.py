"""The product between two stations' rows, which only `fit`'s records need.

The vehicle party sends the fuel party one encrypted row for each of its receipts: the matching
charger row, re-randomised, or else zeros. So the fuel party cannot tell which matched. It raises
them to its own rows, and sends back the encrypted sums.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from gmpy2 import mpz

from agent.audit.gate import Gate
from agent.light_client import LightClient
from agent.station.receipts import Posting, ReceiptDesk, StationVisit
from agent.vehicle.alignment import Alignment, Match
from agent.vehicle.learner import Learner
from common.context import Context
from common.core import Handlers
from common.crypto.paillier import encryptor_for
from common.messages import MIB, Count, Message
from common.model.layout import Segment
from common.sequences import chunks
from common.wire import Signed

SEGMENT: Segment = ("fuel", "charger")
ROWS_PER_MESSAGE = 1024


class ChargerRows(Message, frozen=True):
    KIND, SENDERS, ADDRESS, MAX_BYTES = "charger-rows", ("vehicle",), "{m.first}", 4 * MIB

    # The position, among the fuel party's receipts, of the one that the first row goes with.
    first: Count
    ciphertexts: bytes


class StationProduct(Message, frozen=True):
    KIND, SENDERS, ADDRESS, MAX_BYTES = "station-product", ("station",), "{m.first}", MIB

    first: Count
    ciphertexts: bytes


class FuelDesk(ReceiptDesk):
    def __init__(self, context: Context, gate: Gate, ledger: LightClient) -> None:
        super().__init__(context, gate, ledger)
        self._batch: list[StationVisit | None] = []

    def handlers(self) -> Handlers:
        return {**super().handlers(), ChargerRows: self._on_rows}

    def topics(self) -> Iterable[str]:
        return [*super().topics(), self.context.topic(ChargerRows, "+")]

    def _publish(
        self, posting: Posting, batch: list[StationVisit | None], sealed: list[bytes]
    ) -> None:
        self._batch = batch
        super()._publish(posting, batch, sealed)

    def _on_rows(self, signed: Signed[ChargerRows]) -> None:
        schema, layout, first = self.federation.schema, self.federation.layout, signed.message.first
        blank = (0.0,) * len(schema.columns["fuel"])
        own = [
            visit.row if visit else blank for visit in self._batch[first : first + ROWS_PER_MESSAGE]
        ]
        rows = np.array([schema.fixed_point("fuel", np.array(row)) for row in own])
        per_row = layout.row_ciphertexts("charger")
        theirs = chunks(layout.key.decode(signed.message.ciphertexts, len(rows) * per_row), per_row)
        product = layout.cross("charger", theirs, rows)
        encryptor = encryptor_for(layout.key, len(product))
        self.context.send(
            StationProduct(first, layout.key.encode(map(encryptor.rerandomise, product)))
        )


class PairingLearner(Learner):
    def __init__(self, context: Context, gate: Gate, ledger: LightClient) -> None:
        super().__init__(context, gate, ledger)
        self._matches: list[Match] | None = None
        self._products: dict[int, Sequence[mpz]] = {}

    def handlers(self) -> Handlers:
        return {**super().handlers(), StationProduct: self._on_product}

    def topics(self) -> Iterable[str]:
        return [*super().topics(), self.context.topic(StationProduct, "+")]

    def _on_product(self, signed: Signed[StationProduct]) -> None:
        layout, product = self.federation.layout, signed.message
        count = len(layout.segments[SEGMENT])
        self._products[product.first] = layout.key.decode(product.ciphertexts, count)

    def _conclude(self, alignment: Alignment) -> None:
        fuel = next(each.id for each in self.federation.station.values() if each.kind == "fuel")
        spans = chunks(range(alignment.batches.count((fuel, alignment.round))), ROWS_PER_MESSAGE)
        if self._matches is None:
            self._matches = alignment.matches()
            self.context.jobs.append(self._send_rows(self._matches, spans))
        elif len(self._products) == len(spans):
            product = self.federation.layout.add(list(self._products.values()))
            self._upload(alignment, self._matches, {SEGMENT: product})

    def _send_rows(self, matches: list[Match], spans: list[range]) -> Iterator[None]:
        layout = self.federation.layout
        row_at = {
            fuel.position: charger.receipt.row for fuel, charger in (m.found for m in matches)
        }
        zeros = [mpz(1)] * layout.row_ciphertexts("charger")
        encryptor = encryptor_for(layout.key, len(zeros) * sum(map(len, spans)))
        for span in spans:
            rows = (ciphertext for position in span for ciphertext in row_at.get(position, zeros))
            self.context.send(
                ChargerRows(span[0], layout.key.encode(map(encryptor.rerandomise, rows)))
            )
            yield
