"""Signed transactions that wait for a block. Each waits `t_pool`, which delays only its mining."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

from cloudlet.chain import round_rules, rules
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.ledger.blocks import MAX_BLOCK_BYTES, MAX_TRANSACTIONS
from common.ledger.messages import Submission
from common.ledger.transactions import Enrol, RefusedError, RoundAction, Transaction, require
from common.wire import Signed

# More than a whole fleet and all its stations, enrolling at once.
MAX_POOLED = 65_536
# Every cloudlet hears the original, so only what lingers is passed on.
GOSSIP_AFTER_S = 2.0
# It may linger because peers are overloaded, which repeating it at a fixed rate would prolong.
LONGEST_GOSSIP_PAUSE_S = 16.0


def _slot(transaction: Transaction) -> str:
    """A token can sign any number of enrolments, and gets one place for them all."""
    action = transaction.action()
    return action.invitation.id if isinstance(action, Enrol) else transaction.id


class Pool(Duty):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._stored = context.state.table("pool", Transaction)
        # In order of arrival. Those that have ripened are not in it.
        self._ripens_at: dict[str, float] = {}
        self._gossip_at = context.now
        self._gossip_pause_s = GOSSIP_AFTER_S

    def __len__(self) -> int:
        return len(self._stored)

    def handlers(self) -> Handlers:
        return {Submission: self._on_submission}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(Submission, "+")]

    def _on_submission(self, signed: Signed[Submission]) -> None:
        for transaction in signed.message.transactions:
            try:
                # One that no longer applies is no fault of its sender's: it may just be final.
                if _slot(transaction) not in self._stored and self._applies(transaction):
                    self.add(transaction)
            except RefusedError as error:
                raise BadMessageError("forged", str(error)) from None

    def add(self, transaction: Transaction) -> None:
        """Raises RefusedError."""
        action, now = transaction.action(), self.context.now
        if (slot := _slot(transaction)) in self._stored:
            return
        require(not isinstance(action, RoundAction), "only a miner makes a round's transactions")
        require(transaction.size <= MAX_BLOCK_BYTES, "it would not fit a block")
        round_rules.require_annex(self.federation, action, transaction.annex)
        rules.require_authority(self.federation, transaction, action)
        rules.Draft(self.federation, now).apply(action)
        if len(self) < MAX_POOLED:
            if not self._stored:
                self._put_off_gossip()
            self._stored[slot] = transaction
            self._ripens_at[slot] = now + self.federation.t_pool_s

    def holds(self, transaction: Transaction) -> bool:
        return self._stored.get(_slot(transaction)) == transaction

    @property
    def has_ripe(self) -> bool:
        return len(self._stored) > len(self._ripens_at)

    def ripe(self) -> Iterator[Transaction]:
        slots = takewhile(lambda slot: slot not in self._ripens_at, self._stored)
        return map(self._stored.__getitem__, slots)

    def _applies(self, transaction: Transaction) -> bool:
        action = transaction.action()
        with suppress(RefusedError):
            rules.Draft(self.federation, self.context.now).apply(action)
            return True
        return False

    def drop_refused(self) -> None:
        """Those that are final, have been overtaken, or have expired."""
        for slot in [slot for slot, each in self._stored.items() if not self._applies(each)]:
            del self._stored[slot]
            self._ripens_at.pop(slot, None)

    def on_ledger(self) -> None:
        self.drop_refused()
        self._put_off_gossip()

    def _put_off_gossip(self) -> None:
        self._gossip_pause_s = GOSSIP_AFTER_S
        self._gossip_at = self.context.now + self.federation.t_pool_s + GOSSIP_AFTER_S

    def alarms(self) -> Iterable[float]:
        if self._stored:
            yield self._gossip_at
        if self._ripens_at:
            yield next(iter(self._ripens_at.values()))

    def advance(self) -> None:
        ripening = self._ripens_at
        for slot in list(takewhile(lambda slot: self.context.is_due(ripening[slot]), ripening)):
            del ripening[slot]
        if self._stored and self.context.is_due(self._gossip_at):
            self._gossip_pause_s = min(2 * self._gossip_pause_s, LONGEST_GOSSIP_PAUSE_S)
            self._gossip_at = self.context.now + self._gossip_pause_s
            self.drop_refused()
            self._gossip()

    def _gossip(self) -> None:
        oldest, room = list[Transaction](), MAX_BLOCK_BYTES
        for transaction in self.ripe():
            if len(oldest) == MAX_TRANSACTIONS or (room := room - transaction.size) < 0:
                break
            oldest.append(transaction)
        if oldest:
            self.context.send(Submission(tuple(oldest)))
