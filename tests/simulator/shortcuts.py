"""Remembers what pure functions have returned, which is most of what makes a seed cheap."""

import logging
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

from msgspec.structs import replace

from common import members, wire
from common.crypto import sealing, threshold
from tests.simulator.founding import identity_of, layout, public_of

_real_answer, _real_decrypt = threshold.answer, threshold.decrypt
_signatures_made = set()


class _NotingKey:
    """Signs for real. What it has signed need not be verified; anything else still is."""

    def __init__(self, member):
        self._key, self._verify_key = identity_of(member).signing_key, public_of(member).verify_key

    def sign(self, covered):
        signature = self._key.sign(covered)
        _signatures_made.add((self._verify_key, covered, signature))
        return signature


@cache
def signer(member):
    identity = replace(identity_of(member))
    identity.__dict__["signing_key"] = _NotingKey(member)
    return identity


@cache
def _answer_with(number, piece, ciphertexts):
    return _real_answer(layout().key, {number: piece}, ciphertexts)[number]


def answer(_key, pieces, ciphertexts):
    return {
        number: _answer_with(number, piece, (*ciphertexts,)) for number, piece in pieces.items()
    }


@cache
def _decrypt(ciphertext, root):
    return _real_decrypt(layout().key, ciphertext, root)


@contextmanager
def shortcuts():
    verify = cache(members.is_signed_by)
    patches = [
        (members, "is_signed_by", lambda *signed: signed in _signatures_made or verify(*signed)),
        (wire, "unpack", cache(wire.unpack)),
        (threshold, "answer", answer),
        (threshold, "decrypt", lambda _key, *pair: _decrypt(*pair)),
        (sealing, "unseal", lambda _key, unsealed, _context: unsealed),
    ]
    with ExitStack() as stack:
        for patch in patches:
            stack.enter_context(mock.patch.object(*patch))
        stack.callback(_signatures_made.clear)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        yield
