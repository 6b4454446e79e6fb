"""Mutations that keep a format's syntax.

The parsers of JSON, MessagePack and CSV are compiled code. They refuse nearly every flipped byte
and show the fuzzer no coverage, so bytes alone would seldom reach the code behind them.
"""

import copy
import io
import json
import math
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from random import Random
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
import tomli_w

INTEGERS = (0, 1, 2, 3, -1, 255, 2**16, 2**31 - 1, 2**32, 2**53 - 1, 2**63 - 1, 2**64 - 1, -(2**63))
FLOATS = (0.0, -0.0, 0.5, -0.5, 5e-324, 1e-9, 1e9, 1e18, 1e308, -1e308, math.inf, math.nan)
TEXTS = (
    *("", " ", "\0", "\n", "\x1b[2J", "\u2028", "\ufeff", "İ", "ß", "ﷺ", "²", "٣", "😀", '"', "'"),
    *("nan", "inf", "-inf", "1e999", "1e308", "-1e308", "1e-320", "1_0", "1,234", "1.234", "0x10"),
    *("9" * 20, "9" * 400, "9" * 4400, "a" * 300, ".", "..", "/", "+", "#", "null", "true"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1970-01-01T00:00:00Z", "24:00"),
    *("0001-01-01", "9999-12-31", "29/02/2021", "2021-03-28 01:30", "2021-10-31 01:30:60"),
)
EMPTY = (None, True, False, [], {})


@dataclass
class Mutator:
    random: Random
    words: Sequence[str]
    # libFuzzer's own, which knows the operands of the comparisons that it has seen.
    flip: Callable[[bytes], bytes]

    def text(self, text):
        word = self.random.choice(self.random.choice((TEXTS, self.words or TEXTS)))
        at, digits = self.random.randint(0, len(text)), list(re.finditer(r"\d+", text))
        match self.random.randrange(6):
            case 0 | 1:
                return word
            case 2:
                return text[:at] + word + text[at:]
            case 3 | 4 if digits:
                run = self.random.choice(digits)
                return f"{text[: run.start()]}{self.number(int(run[0][:30]))}{text[run.end() :]}"
        return self.flip(text.encode(errors="replace")).decode(errors="ignore")

    def number(self, number):
        near = (number + 1, number - 1, -number, number * 2, number * 1000, number // 2)
        return self.random.choice(self.random.choice((near, near, INTEGERS, FLOATS)))

    def items(self, items):
        """Drops, repeats or moves a run of them."""
        start = self.random.randrange(len(items) or 1)
        end = start + self.random.choice((1, 1, 1, 2, len(items)))
        rest, run = items[:start] + items[end:], items[start:end]
        at, times = self.random.randint(0, len(rest)), self.random.choice((0, 0, 1, 2, 2, 3, 20))
        return rest[:at] + run * times + rest[at:]

    def tree(self, document):
        """Changes one value, at any depth."""
        root = [document]
        places = list(_places(root))
        (parent, key), (other, other_key) = self.random.choices(places, k=2)
        match self.random.randrange(10):
            case 0:
                parent[key] = copy.deepcopy(other[other_key])
            case 1:
                parent[key] = self.random.choice(self.random.choice((EMPTY, TEXTS, INTEGERS)))
            case _:
                parent[key] = self._of_its_type(parent[key])
        return root[0]

    def _of_its_type(self, value):
        match value:
            case bool():
                return not value
            case int() | float():
                return self.number(value)
            case str():
                return self.text(value)
            case bytes():
                filled = bytes([self.random.choice((0, 1, 255))]) * len(value)
                return self.random.choice((filled, self.flip(value), self.flip(value)))
            case list():
                return self.items(value)
            case dict() if value and self.random.randrange(2):
                return dict(self.items(list(value.items())))
            case dict():
                values = [*value.values(), *INTEGERS[:3], self.text("")]
                return value | {self.text(""): self.random.choice(values)}
        return self.random.choice((self.number(1), self.text("")))


def _places(parent):
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])


def as_json(content, mutator):
    return json.dumps(mutator.tree(json.loads(content))).encode()


def as_msgpack(content, mutator):
    return msgspec.msgpack.encode(mutator.tree(msgspec.msgpack.decode(content)))


def as_toml(content, mutator):
    return tomli_w.dumps(mutator.tree(tomllib.loads(content.decode()))).encode()


def as_cells(content, mutator):
    """Lines of cells, between whichever separator is commonest."""
    text, random = content.decode(), mutator.random
    separator = max(",;\t| ", key=text.count)
    rows = [line.split(separator) for line in text.split("\n")]
    row = random.choice(rows)
    at = random.randrange(len(row))
    match random.randrange(12):
        case 0:
            rows = mutator.items(rows)
        case 1:
            for each in rows:
                del each[at : at + 1]
        case 2:
            column = mutator.text(row[at])
            rows[1:] = (
                [*each[:at], column, *each[at + 1 :]] if each[at:] else each for each in rows[1:]
            )
        case 3:
            row[at] = random.choice(random.choice(rows))
        case 4:
            row[at] = f'"{mutator.text(row[at])}"'
        case _:
            row[at] = mutator.text(row[at])
    return "\n".join(map(separator.join, rows)).encode()


def as_text(content, mutator):
    return mutator.text(content.decode()).encode()


def as_bytes(content, mutator):
    return mutator.flip(content)


def as_workbook(content, mutator):
    """Changes an attribute or a text in one part of the archive, most often the sheet."""
    with ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    name = mutator.random.choice((*parts, *["xl/worksheets/sheet1.xml"] * 2 * len(parts)))
    pieces = re.split(r'((?<==")[^"]*|(?<=>)[^<]+)', parts[name])
    at = mutator.random.randrange(1, len(pieces), 2)
    pieces[at] = escape(mutator.text(pieces[at]))
    with ZipFile(changed := io.BytesIO(), "w", ZIP_DEFLATED) as archive:
        for each, text in (parts | {name: "".join(pieces)}).items():
            archive.writestr(each, text)
    return changed.getvalue()


def as_lines_of(form):
    def mutate(content, mutator):
        lines = content.splitlines()
        at = mutator.random.randrange(len(lines))
        lines[at] = form(lines[at], mutator)
        return b"\n".join(lines if mutator.random.randrange(8) else mutator.items(lines))

    return mutate
