"""What a cloudlet puts in the next block, and what it makes of another miner's."""

import itertools
from typing import Protocol

from cloudlet.chain.chain import Chain
from cloudlet.chain.pool import Pool
from common.context import Context
from common.ledger.blocks import Block
from common.ledger.transactions import RefusedError, RoundAction, Transaction
from common.wire import CLOCK_SKEW_S

# Verdicts on so many blocks are remembered. Only a liar's turns bring more at one height.
REMEMBERED_BLOCKS = 64


class Conductor(Protocol):
    """Knows what a round needs next, and holds the uploads and sums behind it."""

    def is_due(self) -> bool: ...

    def transaction(self) -> Transaction | None: ...

    def approves(self, action: RoundAction, annex: bytes, miner: str) -> bool | None: ...


class Miner:
    """Serves one height."""

    def __init__(self, context: Context, chain: Chain, pool: Pool, conductor: Conductor) -> None:
        self._context = context
        self._chain = chain
        self._pool = pool
        self._conductor = conductor
        self._follows_rules: dict[bytes, bool] = {}
        self._failed_at: float | None = None

    def has_work(self) -> bool:
        return self._pool.has_ripe or self._conductor.is_due()

    def mine(self, turn: int) -> Block | None:
        now = self._context.now
        # Work that does not apply, as when this clock lags the chain's, is not tried at each step.
        if not self.has_work() or self._failed_at == now // 1:
            return None
        first = filter(None, [self._conductor.transaction()])
        block = self._chain.mine(itertools.chain(first, self._pool.ripe()), turn, now)
        self._failed_at = now // 1 if block is None else None
        return block

    def has_checked(self, block: Block) -> bool:
        return self._follows_rules.get(block.header.hash, False)

    def _check(self, block: Block) -> bool:
        try:
            self._chain.execute(block, self._pool.holds)
        except RefusedError as error:
            self._context.log.warning("refused a block from %s: %s", block.header.miner, error)
            return False
        return True

    def is_valid(self, block: Block) -> bool:
        if (block_hash := block.header.hash) not in self._follows_rules:
            if len(self._follows_rules) >= REMEMBERED_BLOCKS:
                self._follows_rules.clear()
            self._follows_rules[block_hash] = self._check(block)
        return self._follows_rules[block_hash]

    def approves(self, block: Block) -> bool | None:
        header, first, now = block.header, block.transactions[0], self._context.now
        # Time never runs back on the chain. After clocks have been ahead, it waits for them.
        is_waiting = now < header.time == self._chain.head.header.time
        if abs(header.time - now) > CLOCK_SKEW_S and not is_waiting:
            self._context.log.warning("a block from %s is misdated; check clocks", header.miner)
            return False
        if not isinstance(action := first.action(), RoundAction):
            return True
        return self._conductor.approves(action, first.annex, header.miner)
