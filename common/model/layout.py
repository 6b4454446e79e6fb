"""Which sum lives in which slot of which ciphertext, and the arithmetic that puts it there.

A round sums z z^T over joined records z. The upper triangle of that matrix falls into one
*segment* per pair of parties. A party's segment with itself is packed densely. A cross segment is
made by raising one party's encrypted row to the other's plain entries, so it holds whole rows.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from gmpy2 import mpz
from numpy.typing import NDArray

from common.crypto.packing import SLOT_BITS, pack, slots_per_plaintext, unpack
from common.crypto.paillier import Encryptor, PublicKey
from common.model.privacy import COUNT_WEIGHT
from common.model.schema import Floats, Party, Schema
from common.sequences import chunks

Integers = NDArray[np.int64]
Segment = tuple[Party, Party]
Cell = tuple[int, int]


class Receipt(NamedTuple):
    """A station's row for one visit, and that row's outer product, both encrypted."""

    row: Sequence[mpz]
    square: Sequence[mpz]


class Layout:
    def __init__(self, schema: Schema, key: PublicKey) -> None:
        self.schema = schema
        self.key = key
        self._slots = slots_per_plaintext(key.bits)
        self.segments: dict[Segment, list[list[Cell]]] = {
            (first, second): self._cells(first, second)
            for first, second in combinations_with_replacement(schema.parties, 2)
            if schema.paired or first in ("vehicle", second)
        }
        self._plaintexts = [cells for segment in self.segments.values() for cells in segment]
        self._lines, self._columns = np.array([c for cells in self._plaintexts for c in cells]).T
        self.ciphertext_count = len(self._plaintexts)
        self.slot_count = len(self._lines)

    def _cells(self, first: Party, second: Party) -> list[list[Cell]]:
        columns = self.schema.columns
        if first == second:
            # The count takes one more diagonal cell, past the last column.
            count = [(self.schema.width,) * 2] if first == "vehicle" else []
            return chunks([*combinations_with_replacement(columns[first], 2), *count], self._slots)
        return [
            [(line, column) for line in lines for column in piece]
            for piece in chunks(columns[second], self._slots)
            for lines in chunks(columns[first], self._slots // len(piece))
        ]

    def row_ciphertexts(self, party: Party) -> int:
        return math.ceil(len(self.schema.columns[party]) / self._slots)

    def receipt_ciphertexts(self, party: Party) -> int:
        return self.row_ciphertexts(party) + len(self.segments[party, party])

    def encrypt_receipt(self, row: Integers, encryptor: Encryptor) -> bytes:
        entries = row.tolist()
        square = [a * b for a, b in combinations_with_replacement(entries, 2)]
        pieces = chunks(entries, self._slots) + chunks(square, self._slots)
        return self.key.encode(encryptor.encrypt(pack(piece)) for piece in pieces)

    def decode_receipt(self, party: Party, encoded: bytes) -> Receipt:
        ciphertexts = self.key.decode(encoded, self.receipt_ciphertexts(party))
        split = self.row_ciphertexts(party)
        return Receipt(ciphertexts[:split], ciphertexts[split:])

    def cross(
        self, party: Party, encrypted_rows: Sequence[Sequence[mpz]], plain_rows: Integers
    ) -> list[mpz]:
        """The segment that crosses `plain_rows` with `party`'s rows of the same records."""
        segment = []
        for index, piece in enumerate(chunks(self.schema.columns[party], self._slots)):
            ciphertexts = [row[index] for row in encrypted_rows]
            sums = self.key.weighted_sums(ciphertexts, plain_rows.T.tolist())
            segment += [
                self.key.concatenate(lines, len(piece) * SLOT_BITS)
                for lines in chunks(sums, self._slots // len(piece))
            ]
        return segment

    def add(self, summands: Sequence[Sequence[mpz]]) -> list[mpz]:
        """Add equally long lists of ciphertexts, place by place."""
        return [self.key.add(column) for column in zip(*summands, strict=True)]

    def plain_slots(self, rows: Integers) -> Integers:
        """Every slot's sum over fixed-point `rows`; columns that the rows lack count as zero."""
        width, known = self.schema.width, rows.shape[1]
        matrix = np.zeros((width + 1, width + 1), dtype=np.int64)
        matrix[:known, :known] = rows.T @ rows
        matrix[width, width] = len(rows) * int(COUNT_WEIGHT * 4**self.schema.fraction_bits)
        return matrix[self._lines, self._columns]

    def slot_deviations(self, deviation: float) -> Floats:
        """Each slot's noise in fixed point, given the deviation for a diagonal one.

        An off-diagonal sum stands twice in the matrix whose norm is the sensitivity, so half the
        variance hides it just as well.
        """
        relative = np.where(self._lines == self._columns, 1.0, math.sqrt(0.5))
        scaled: Floats = relative * deviation * 4.0**self.schema.fraction_bits
        return scaled

    def encrypt_upload(
        self, slots: Integers, encrypted: Mapping[Segment, Sequence[mpz]], encryptor: Encryptor
    ) -> bytes:
        """Add plain slots to the encrypted segments. Every ciphertext gets a fresh randomiser."""
        values = iter(slots.tolist())
        upload = []
        for segment, plaintexts in self.segments.items():
            fresh = [encryptor.encrypt(pack([next(values) for _ in cells])) for cells in plaintexts]
            upload += self.add([fresh, encrypted[segment]]) if segment in encrypted else fresh
        return self.key.encode(upload)

    def unpack(self, plaintexts: Sequence[int]) -> Integers:
        pairs = zip(plaintexts, self._plaintexts, strict=True)
        return np.array([slot for packed, cells in pairs for slot in unpack(packed, len(cells))])

    def sums(self, slots: Integers) -> tuple[Floats, float]:
        """The symmetric matrix of sums, and the count of visits."""
        width = self.schema.width
        matrix = np.zeros((width + 1, width + 1))
        values = slots / 4.0**self.schema.fraction_bits
        matrix[self._lines, self._columns] = matrix[self._columns, self._lines] = values
        return matrix[:width, :width], float(matrix[width, width]) / COUNT_WEIGHT
