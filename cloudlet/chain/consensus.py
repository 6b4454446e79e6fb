"""Runs Tendermint at each height in turn: stores its standing, and sends until it has decided."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from cloudlet.chain.catch_up import CatchUp
from cloudlet.chain.chain import Chain
from cloudlet.chain.mining import Conductor, Miner
from cloudlet.chain.pool import Pool
from cloudlet.chain.tendermint import Standing, Tendermint
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.ledger.messages import Ballot, Proposal, Reminder
from common.wire import Signed

FIRST_REMINDER_S = 0.5
LONGEST_REMINDER_S = 4.0
# A quick peer's proposal, prevote and precommit for the next height can come before ours is done.
EARLY_BALLOTS = 3


class Consensus(Duty):
    def __init__(
        self, context: Context, chain: Chain, pool: Pool, conductor: Conductor, catch_up: CatchUp
    ) -> None:
        super().__init__(context)
        # None while it only follows the chain.
        self.tendermint: Tendermint | None = None
        self._chain = chain
        self._pool = pool
        self._conductor = conductor
        self._catch_up = catch_up
        self._miner = Miner(context, chain, pool, conductor)
        self._standing = context.state.table("standing", Standing)
        self._blocks = context.state.table("proposals", Proposal)
        self._early: dict[str, deque[Ballot]] = {}
        self._reminder_s = FIRST_REMINDER_S
        self._remind_at: float | None = None
        self._answered_at: dict[str, float] = {}
        self._has_warned = False

    def handlers(self) -> Handlers:
        return {Ballot: self._on_ballot, Reminder: self._on_ballot}

    def topics(self) -> Iterable[str]:
        return [self.context.topic(kind, "+") for kind in self.handlers()]

    def on_ledger(self) -> None:
        height, self.tendermint, self._remind_at = self._chain.height + 1, None, None
        standing = self._standing.get("now", Standing(0))
        # With a ledger from a backup, it has voted at this height before and cannot know how.
        if standing.height > height:
            if not self._has_warned:
                self._has_warned, lacking = True, standing.height - 1
                self.context.log.warning("it cannot vote until it has fetched block %d", lacking)
            return
        if self.context.identity.id not in self.federation.roster.validators:
            return
        if standing.height < height:
            # Stored at once. After a crash its last vote may be in the ledger alone, and it would
            # vote again if that were then restored from a backup.
            standing = self._standing["now"] = Standing(height)
            self._blocks.clear()
        self._miner = Miner(self.context, self._chain, self._pool, self._conductor)
        self.tendermint = Tendermint(self.context, self._miner, standing, self._blocks)
        early, self._early = self._early, {}
        for ballot in (each for ballots in early.values() for each in ballots):
            if ballot.height == height:
                with suppress(BadMessageError):
                    self.tendermint.receive(ballot)

    def _on_ballot(self, signed: Signed[Ballot]) -> None:
        ballot, height, tendermint = signed.message, self._chain.height + 1, self.tendermint
        is_reminder = isinstance(ballot, Reminder)
        if signed.sender == self.context.identity.id:
            return
        if ballot.height > height:
            self._catch_up.note(signed.sender, ballot.height - 1)
            self._early.setdefault(signed.sender, deque(maxlen=EARLY_BALLOTS)).append(ballot)
        elif ballot.height < height:
            if is_reminder and self._may_answer(signed.sender):
                self._catch_up.announce()
        elif tendermint is not None:
            tendermint.receive(ballot)
            # A sleeper may hold the votes that ended the turn in which its peer is stuck.
            is_asleep = tendermint.turn and not tendermint.is_awake
            if is_reminder and is_asleep and self._may_answer(signed.sender):
                self.context.send(Ballot(height, *tendermint.reminder()))

    def _may_answer(self, peer: str) -> bool:
        if abs(self.context.now - self._answered_at.get(peer, 0.0)) < FIRST_REMINDER_S / 2:
            return False
        self._answered_at[peer] = self.context.now
        return True

    def alarms(self) -> Iterable[float]:
        if self.tendermint is not None:
            yield from self.tendermint.timeouts.values()
        if self._remind_at is not None:
            yield self._remind_at

    def advance(self) -> None:
        tendermint, now = self.tendermint, self.context.now
        if tendermint is None:
            return
        tendermint.advance()
        if (ballot := tendermint.take_ballot()) is not None:
            self._standing["now"] = tendermint.standing
            self.context.send(ballot)
            self._remind_at = None
        if (final := tendermint.decision) is not None:
            self._chain.append(final, lambda _: self._miner.has_checked(final.block))
            self.context.federation = self._chain.federation
        elif not tendermint.is_awake:
            self._remind_at = None
        elif self._remind_at is None:
            self._reminder_s, self._remind_at = FIRST_REMINDER_S, now + FIRST_REMINDER_S
        elif self.context.is_due(self._remind_at):
            self.context.send(Reminder(tendermint.height, *tendermint.reminder()))
            self._reminder_s = min(2 * self._reminder_s, LONGEST_REMINDER_S)
            self._remind_at = now + self._reminder_s
