"""A core's durable state: typed tables in memory, whose changes come out as records to store."""

from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Generic, NamedTuple, TypeVar

import msgspec

T = TypeVar("T")


class Write(NamedTuple):
    table: str
    key: str
    # None deletes the record.
    value: bytes | None


class State:
    def __init__(self, stored: Iterable[Write] = ()) -> None:
        self._stored: dict[str, dict[str, bytes]] = {}
        self._changes: dict[tuple[str, str], object] = {}
        for table, key, value in stored:
            records = self._stored.setdefault(table, {})
            if value is None:
                records.pop(key, None)
            else:
                records[key] = value

    def table(self, name: str, record_type: type[T]) -> "Table[T]":
        """Open a table, once. Its records must be immutable: only assignment is noticed."""
        decoder = msgspec.msgpack.Decoder(record_type)
        records = {key: decoder.decode(value) for key, value in self._stored.pop(name, {}).items()}
        return Table(name, records, self._changes)

    def take_writes(self) -> list[Write]:
        writes = [
            Write(table, key, None if record is None else msgspec.msgpack.encode(record))
            for (table, key), record in self._changes.items()
        ]
        self._changes.clear()
        return writes


class Table(MutableMapping[str, T], Generic[T]):
    def __init__(
        self, name: str, records: dict[str, T], changes: dict[tuple[str, str], object]
    ) -> None:
        self._name = name
        self._records = records
        self._changes = changes

    def __getitem__(self, key: str) -> T:
        return self._records[key]

    def __setitem__(self, key: str, record: T) -> None:
        self._records[key] = self._changes[self._name, key] = record

    def __delitem__(self, key: str) -> None:
        del self._records[key]
        self._changes[self._name, key] = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)

    def keep_newest(self, count: int) -> None:
        """Newest by when each key was first set."""
        for key in list(self._records)[:-count]:
            del self[key]

    def discard_where(self, is_unwanted: Callable[[T], bool]) -> None:
        for key in [key for key, record in self._records.items() if is_unwanted(record)]:
            del self[key]
