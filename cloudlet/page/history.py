"""The ledger in words. Each block is read from disk once, when a page first needs it."""

import asyncio
from collections import Counter

from msgspec.structs import asdict

from cloudlet.chain.chain import BadBlockError, Chain
from cloudlet.chain.descriptions import BlockView, TransactionView, describe_block, members_named
from cloudlet.chain.inspection import MIN_ID_DIGITS
from cloudlet.page.pacing import Pace
from cloudlet.page.rounds import Rounds
from common.errors import InputError
from common.ledger.blocks import FinalBlock
from common.site import Record

# A request reads on for this long at the most, and is then answered from what has been read.
READING_S = 0.5


class Entry(Record, frozen=True, gc=False):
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


def _contents_of(block: BlockView) -> Counter[str]:
    return Counter(each.type for each in block.transactions)


class History:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._reading = asyncio.Lock()
        founded, first = chain.genesis.federation, describe_block(chain.genesis.final)
        founders = (*founded.roster.cloudlet, *founded.zone_of, *founded.vehicles)
        self.blocks = [first]
        # By height. A block can hold thousands of transactions, so a list only counts them.
        self._contents = [_contents_of(first)]
        self.entries = [Entry(0, first.transactions[0], (founded.operator.id, *founders))]
        self.rounds = Rounds(founded)

    @property
    def unread_blocks(self) -> int:
        return self._chain.height + 1 - len(self.blocks)

    def heading_of(self, height: int) -> dict[str, object]:
        return asdict(self.blocks[height]) | {"transactions": self._contents[height]}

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
                    final = self._chain.final_at(len(self.blocks))
                except BadBlockError as error:
                    raise InputError(f"the ledger's file is damaged: {error}") from None
                await self._add(final, pace)

    async def _add(self, final: FinalBlock, pace: Pace) -> None:
        transactions, named = final.block.transactions, []
        for transaction in transactions:
            await pace.breathe()
            named.append(members_named(transaction.action()))
        # With no pause from here on, so that no request sees half a block.
        self.blocks.append(block := describe_block(final))
        self._contents.append(_contents_of(block))
        for view, members, transaction in zip(block.transactions, named, transactions, strict=True):
            self.entries.append(Entry(block.height, view, members))
            self.rounds.note(transaction, block.height, block.time)
