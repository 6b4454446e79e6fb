"""Heartbeats, and the final blocks that a cloudlet fetches when one shows that it is behind."""

from collections.abc import Iterable
from contextlib import suppress

from cloudlet.chain.chain import Chain
from cloudlet.chain.pool import Pool
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.ledger.blocks import MAX_BLOCK_BYTES, MAX_TRANSACTIONS, FinalBlock
from common.ledger.messages import (
    MAX_BLOCKS_PER_REPLY,
    BlocksReply,
    BlocksRequest,
    Heartbeat,
    confirmed_at,
)
from common.ledger.transactions import RefusedError, Register, Transaction
from common.members import ANY_CLOUDLET
from common.quota import RateLimit
from common.wire import Signed

# A peer that is just ahead has mostly been quicker to count the same votes.
GRACE_S = 0.25
PATIENCE_S = 1.0
REQUESTS_PER_SECOND = 50


class CatchUp(Duty):
    def __init__(self, context: Context, chain: Chain, pool: Pool) -> None:
        super().__init__(context)
        self._chain = chain
        self._pool = pool
        self._heartbeats: dict[str, Signed[Heartbeat]] = {}
        # By this cloudlet's own clock, as the others' may be several ticks off.
        self._heard_at: dict[str, float] = {}
        # Peers' heights, in the order in which to ask them. A claim is good for one request.
        self._ahead: dict[str, int] = {}
        self._ask_at: float | None = None
        self._limit = RateLimit(context, REQUESTS_PER_SECOND)
        # The first block of the page that each peer was last sent, and when.
        self._served: dict[str, tuple[int, float]] = {}

    def handlers(self) -> Handlers:
        return {
            Heartbeat: self._on_heartbeat,
            BlocksRequest: self._on_request,
            BlocksReply: self._on_blocks,
        }

    def topics(self) -> Iterable[str]:
        me, topic = self.context.identity.id, self.context.topic
        yield from (topic(Heartbeat, "+"), topic(BlocksReply, me, "+"))
        yield from (topic(BlocksRequest, asked, "+") for asked in (me, ANY_CLOUDLET))

    def heartbeats(self) -> tuple[bytes, ...]:
        validators = self.federation.roster.validators
        return tuple(
            each.payload for each in self._heartbeats.values() if each.sender in validators
        )

    def peers(self) -> dict[str, int]:
        """The heights of the cloudlets that have been heard lately."""
        recent = (peer for peer, at in self._heard_at.items() if self.context.ticks_since(at) < 3)
        return {peer: self._heartbeats[peer].message.height for peer in recent}

    def announce(self) -> None:
        self.context.send(Heartbeat(self._chain.height, self._chain.head.header.hash))

    def note(self, peer: str, height: int) -> None:
        if height > self._chain.height:
            self._ahead[peer] = height
            self._ask_at = self._ask_at or self.context.now + GRACE_S

    def _on_heartbeat(self, signed: Signed[Heartbeat]) -> None:
        known = self._heartbeats.get(signed.sender)
        if known is None or not signed.sent_at <= known.sent_at <= self.context.now:
            self._heartbeats[signed.sender] = signed
            self._heard_at[signed.sender] = self.context.now
            self.note(signed.sender, signed.message.height)

    def _on_request(self, signed: Signed[BlocksRequest]) -> None:
        if signed.sender == self.context.identity.id:
            return
        self._limit.spend(signed.sender)
        first, page = signed.message.after + 1, list[FinalBlock]()
        # Requests pile up at a busy cloudlet, and each would cost it the same megabytes again.
        served, at = self._served.get(signed.sender, (0, 0.0))
        if served == first and abs(self.context.now - at) < PATIENCE_S / 2:
            return
        # Checking a page holds up its receiver, so it is no more work than one full block.
        room, places = MAX_BLOCK_BYTES, MAX_TRANSACTIONS
        for height in range(first, min(self._chain.height + 1, first + MAX_BLOCKS_PER_REPLY)):
            final = self._chain.final_at(height)
            room -= sum(each.size for each in final.block.transactions)
            places -= final.header.size
            if room < 0 or places < 0:
                break
            page.append(final)
        if page:
            self._served[signed.sender] = (first, self.context.now)
        self.context.send(BlocksReply(signed.sender, tuple(page), self.heartbeats()))

    def _on_blocks(self, signed: Signed[BlocksReply]) -> None:
        chain, height = self._chain, self._chain.height
        try:
            for final in signed.message.blocks:
                if final.header.height == chain.height + 1:
                    chain.append(final, self._pool.holds)
        except RefusedError as error:
            raise BadMessageError("forged", str(error)) from None
        finally:
            self.context.federation = chain.federation
        if chain.height > height:
            self._ask(signed.sender)

    def _ask(self, peer: str) -> None:
        self._ask_at = self.context.now + PATIENCE_S
        self.context.send(BlocksRequest(peer, self._chain.height))

    def on_connection(self) -> None:
        self.tick()

    def tick(self) -> None:
        self.announce()
        # It may not even know today's cloudlets, and so could not check their heartbeats.
        if len(self.peers()) < self.federation.roster.quorum and not self._ahead:
            self._ask(ANY_CLOUDLET)
        self._register()

    def _register(self) -> None:
        identity, roster = self.context.identity, self.federation.roster
        if identity.id not in roster.cloudlet or identity.id in roster.validators:
            return
        if confirmed_at(
            self.federation, self._chain.head.header, self.heartbeats(), self.context.now
        ):
            action, key = Register(identity.id), identity.signing_key
            with suppress(RefusedError):
                self._pool.add(Transaction.signed(self.federation.id, action, key))

    def alarms(self) -> Iterable[float]:
        return () if self._ask_at is None else (self._ask_at,)

    def advance(self) -> None:
        if self._ask_at is not None and self.context.is_due(self._ask_at):
            self._ask_at = None
            self._ahead = {peer: at for peer, at in self._ahead.items() if at > self._chain.height}
            if self._ahead:
                del self._ahead[peer := next(iter(self._ahead))]
                self._ask(peer)
