"""The ledger in words. Each block is read from disk once, when a page first needs it."""

import asyncio
from typing import NamedTuple

from cloudlet.chain.chain import BadBlockError, Chain
from cloudlet.chain.descriptions import TransactionView, describe_block, members_named
from cloudlet.chain.inspection import MIN_ID_DIGITS
from cloudlet.page.pacing import Pace
from cloudlet.page.rounds import Rounds
from common.errors import InputError
from common.ledger.blocks import FinalBlock
from common.site import Record

# A request reads on for this long at the most, and is then answered from what has been read.
READING_S = 0.5


class Entry(NamedTuple):
    height: int
    transaction: TransactionView
    members: tuple[str, ...]

    def is_named(self, name: str) -> bool:
        is_id = len(name) >= MIN_ID_DIGITS and self.transaction.id.startswith(name)
        return is_id or name in self.members


class TransactionRow(Record, frozen=True):
    height: int
    time: float
    id: str
    type: str
    summary: str


class History:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._reading = asyncio.Lock()
        founded, first = chain.genesis.federation, describe_block(chain.genesis.final)
        founders = (*founded.roster.cloudlet, *founded.zone_of, *founded.vehicles)
        self.blocks = [first]
        self.entries = [Entry(0, first.transactions[0], (founded.operator.id, *founders))]
        self.rounds = Rounds(founded)

    @property
    def unread_blocks(self) -> int:
        return self._chain.height + 1 - len(self.blocks)

    def row_of(self, height: int, transaction: TransactionView) -> TransactionRow:
        at = self.blocks[height].time
        return TransactionRow(height, at, transaction.id, transaction.type, transaction.summary)

    async def read_on(self) -> None:
        if self._reading.locked():
            return
        async with self._reading:
            pace = Pace()
            while self.unread_blocks and pace.worked_s < READING_S:
                try:
                    self._add(self._chain.final_at(len(self.blocks)))
                except BadBlockError as error:
                    raise InputError(f"the ledger's file is damaged: {error}") from None
                await pace.breathe()

    def _add(self, final: FinalBlock) -> None:
        self.blocks.append(block := describe_block(final))
        for view, transaction in zip(block.transactions, final.block.transactions, strict=True):
            self.entries.append(Entry(block.height, view, members_named(transaction.action())))
            self.rounds.note(transaction, block.height, block.time)
