"""The Merkle code beside a slow, literal reading of RFC 9162, section 2.1."""

from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from common.ledger.merkle import Tree, is_among


def split(n):
    """The largest power of two smaller than n."""
    k = 1
    while 2 * k < n:
        k *= 2
    return k


def mth(d):
    """2.1.1"""
    if len(d) == 0:
        return sha256(b"").digest()
    if len(d) == 1:
        return sha256(b"\x00" + d[0]).digest()
    k = split(len(d))
    return sha256(b"\x01" + mth(d[:k]) + mth(d[k:])).digest()


def path(m, d):
    """2.1.3.1"""
    if len(d) == 1:
        return []
    k = split(len(d))
    return [*path(m, d[:k]), mth(d[k:])] if m < k else [*path(m - k, d[k:]), mth(d[:k])]


def verifies(entry, leaf_index, tree_size, inclusion_path, root_hash):
    """2.1.3.2"""
    if leaf_index >= tree_size:
        return False
    fn, sn, r = leaf_index, tree_size - 1, mth([entry])
    for p in inclusion_path:
        if sn == 0:
            return False
        if fn & 1 or fn == sn:
            r = sha256(b"\x01" + p + r).digest()
            while not fn & 1 and fn != 0:
                fn, sn = fn >> 1, sn >> 1
        else:
            r = sha256(b"\x01" + r + p).digest()
        fn, sn = fn >> 1, sn >> 1
    return sn == 0 and r == root_hash


def test_the_oracle_gives_certificate_transparencys_published_root():
    entries = "", "00", "10", "2021", "3031", "40414243", "5051525354555657"
    entries = [bytes.fromhex(each) for each in (*entries, "606162636465666768696a6b6c6d6e6f")]
    assert mth(entries).hex() == "5dc9da79a70659a9ad559cb701ded9a2ab9d823aad2f4960cfe370eff4604328"


@pytest.mark.parametrize("size", [*range(35), 63, 64, 65, 100])
def test_every_root_and_path_is_the_rfcs(size):
    entries = [number.to_bytes(number % 3 + 1) for number in range(size)]
    tree = Tree(entries)
    assert tree.root == mth(entries)
    for index in range(size):
        assert list(tree.inclusion(index).path) == path(index, entries)
        assert tree.inclusion(index).leads_to(tree.root, size)


def test_wrong_indexes_sizes_and_paths_get_the_rfcs_verdict():
    accepted = refused = 0
    for size in range(1, 12):
        tree = Tree([bytes([number]) for number in range(size)])
        for good in map(tree.inclusion, range(size)):
            paths = (
                good.path,
                good.path[1:],
                good.path[:-1],
                (*good.path, tree.root),
                good.path[::-1],
            )
            for index, claimed, hashes in (
                (i, n, p) for i in range(13) for n in range(13) for p in paths
            ):
                verdict = replace(good, index=index, path=hashes).leads_to(tree.root, claimed)
                assert verdict == verifies(good.entry, index, claimed, hashes, tree.root)
                accepted, refused = accepted + verdict, refused + (not verdict)
    assert 0 < accepted < refused


@given(
    st.sets(st.binary(min_size=1, max_size=1), max_size=20),
    st.binary(min_size=1, max_size=1),
    st.data(),
)
def test_a_sorted_tree_proves_presence_and_absence_and_never_the_opposite(entries, sought, data):
    tree = Tree(sorted(entries))
    assert is_among(sought, tree.around(sought), tree.root, len(entries)) == (sought in entries)
    picked = data.draw(st.lists(st.integers(0, len(entries) - 1), max_size=3)) if entries else []
    verdict = is_among(sought, [tree.inclusion(at) for at in picked], tree.root, len(entries))
    assert verdict in (None, sought in entries)
