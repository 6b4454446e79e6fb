"""Inputs that mean the same in every process, although each founds a federation of its own.

A key, a digest, a nonce or a ciphertext is written as an edit of the genuine one:
`{"@": [which, start, end, insert]}`. That also keeps inputs small.
"""

import re

import msgspec

from common.errors import InputError

_VARIES = re.compile(r"[0-9a-f]{32}|cloudlet-\d")


class Template:
    def __init__(self, genuine):
        self._values = []
        self.seed = msgspec.msgpack.encode(self._hide(msgspec.msgpack.decode(genuine)))

    def _hide(self, value):
        if isinstance(value, dict):
            return {key: self._hide(each) for key, each in value.items()}
        if isinstance(value, list):
            return [*map(self._hide, value)]
        if isinstance(value, bytes) or (isinstance(value, str) and _VARIES.fullmatch(value)):
            self._values.append(value)
            return {"@": [len(self._values) - 1, 0, 0, value[:0]]}
        return value

    def _show(self, value):
        match value:
            case {"@": [which, start, end, insert]}:
                genuine = self._values[which]
                return genuine[:start] + insert + genuine[end or start + len(insert) :]
            case dict():
                return {key: self._show(each) for key, each in value.items()}
            case list():
                return [*map(self._show, value)]
        return value

    def fill(self, content):
        """Content that is no template goes on as it is."""
        try:
            filled = msgspec.msgpack.encode(self._show(msgspec.msgpack.decode(content)))
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            return content
        if len(filled) > 2**23:
            raise InputError("larger than any message")
        return filled
