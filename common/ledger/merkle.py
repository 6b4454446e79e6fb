"""Merkle trees and inclusion proofs, as in RFC 9162, section 2.1, with SHA-256."""

from bisect import bisect_left
from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from common.digests import Digest
from common.site import Record


def _leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def _node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Inclusion(Record, frozen=True, array_like=True):
    """An entry, its index, and the hashes beside its way up to the root."""

    entry: bytes
    index: Annotated[int, Meta(ge=0)]
    path: Annotated[tuple[Digest, ...], Meta(max_length=64)]

    def leads_to(self, root: bytes, size: int) -> bool:
        """`size` has to come from the same trusted place as `root`."""
        if self.index >= size:
            return False
        node, index, last, path = _leaf_hash(self.entry), self.index, size - 1, list(self.path)
        while last:
            # The last node of an odd level has no sibling, and moves up unchanged.
            if index ^ 1 <= last:
                if not path:
                    return False
                sibling = path.pop(0)
                node = _node_hash(sibling, node) if index % 2 else _node_hash(node, sibling)
            index, last = index // 2, last // 2
        return not path and node == root


class Tree:
    """Built from the leaves up, which gives the shape of the RFC's recursive split."""

    def __init__(self, entries: Sequence[bytes]) -> None:
        self._entries = entries
        self._levels = [level := [_leaf_hash(entry) for entry in entries]]
        while len(level) > 1:
            unpaired = level[-1:] if len(level) % 2 else []
            level = [*map(_node_hash, level[::2], level[1::2]), *unpaired]
            self._levels.append(level)
        self.root = level[0] if level else sha256().digest()

    def inclusion(self, index: int) -> Inclusion:
        siblings = ((level, index >> height ^ 1) for height, level in enumerate(self._levels))
        path = tuple(level[at] for level, at in siblings if at < len(level))
        return Inclusion(self._entries[index], index, path)

    def around(self, entry: bytes) -> tuple[Inclusion, ...]:
        """For entries in rising order: the ones on either side of where `entry` is or would be."""
        at = bisect_left(self._entries, entry)
        return tuple(self.inclusion(i) for i in (at - 1, at) if 0 <= i < len(self._entries))


def is_among(entry: bytes, around: Sequence[Inclusion], root: bytes, size: int) -> bool | None:
    """Whether a tree of rising entries holds `entry`. None if `around` proves neither."""
    proved = {each.index: each.entry for each in around if each.leads_to(root, size)}
    if entry in proved.values():
        return True
    last_below = max((index for index, each in proved.items() if each < entry), default=-1)
    first_above = min((index for index, each in proved.items() if each > entry), default=size)
    return False if first_above == last_below + 1 else None
