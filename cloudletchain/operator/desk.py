"""The operator's line to the ledger. It keeps its own verified copy, and trusts no one cloudlet."""

import asyncio
import time
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from cloudlet.chain import rules
from cloudlet.chain.chain import Chain
from cloudlet.chain.store import LedgerStore, open_ledger
from cloudletchain.operator.config import OperatorConfig
from cloudletchain.session import Question, Session
from common import mqtt, pki
from common.brokers import Broker
from common.config import load_credential, load_genesis, load_identity
from common.digests import digest_of
from common.errors import InputError
from common.federation import Federation
from common.ledger.blocks import MAX_BLOCK_BYTES, MAX_TRANSACTIONS, Genesis
from common.ledger.messages import BlocksReply, BlocksRequest, Submission, confirmations
from common.ledger.transactions import OperatorAction, Order, RefusedError, Transaction
from common.members import ANY_CLOUDLET, OPERATOR
from common.messages import Message
from common.network import brokers_of
from common.schedule import DAY_S
from common.sequences import chunks

POLL_S = 0.1
# It doubles, so as not to add to an overload.
SUBMIT_AGAIN_S = 2.0
# One reply may leave a cloudlet's heartbeat out, so the others get this long to bring it.
DOUBT_S = 0.5
# A cloudlet beats every tick.
SILENT_TICKS = 3
# However short the tick, one that is busy with a block can be this late.
SHORTEST_SILENCE_S = 5.0
ORDER_LIFETIME_S = 3600.0


def expiry_of_orders(chain: Chain, now: float) -> float:
    """After clocks have been ahead, blocks keep the head's time until real time has caught up."""
    return max(now, chain.head.header.time) + ORDER_LIFETIME_S


def _purpose(transaction: Transaction) -> bytes:
    """An earlier command's order may become final in place of its repeat, which then never will."""
    action = transaction.action()
    return digest_of(replace(action, expires_at=None) if isinstance(action, Order) else action)


class Desk:
    def __init__(
        self, config: OperatorConfig, genesis: Genesis, store: LedgerStore, timeout_s: float
    ) -> None:
        self.identity = load_identity(config.key_file)
        self.root = load_credential(config.root_file)
        if self.identity.public != genesis.federation.operator:
            raise InputError(f"{config.key_file}: this is not the operator's key")
        if self.root.chain != (genesis.federation.root_certificate,):
            raise InputError(f"{config.root_file}: this is not the federation's root")
        self.chain = Chain(genesis, store)
        # The validators that lately vouched for this head, and when.
        self.confirmed: dict[str, float] = {}
        self._quorum_at: float | None = None
        self._config = config
        self._store = store
        self._timeout_s = timeout_s

    @property
    def federation(self) -> Federation:
        return self.chain.federation

    @property
    def brokers(self) -> dict[str, Broker]:
        return brokers_of(self.federation.roster, self._config.configured_brokers())

    @property
    def answering(self) -> list[str]:
        """The validators that are up, in the roster's order."""
        federation, heard_at = self.federation, self.confirmed
        silence_s = max(SILENT_TICKS * federation.schedule.tick_s, SHORTEST_SILENCE_S)
        # Not the very newest, which a liar could date ahead so that the rest seem silent.
        newest = sorted(heard_at.values(), reverse=True)[federation.roster.faults]
        validators = federation.roster.validators
        return [each for each in validators if heard_at.get(each, 0) >= newest - silence_s]

    def _take(self, reply: BlocksReply, own: Container[Transaction]) -> list[Transaction]:
        with suppress(RefusedError):
            for final in reply.blocks:
                if final.header.height == self.chain.height + 1:
                    self.chain.append(final, own.__contains__)
        self._store.extend(added := self.chain.take_unsaved())
        if added:
            self.confirmed, self._quorum_at = {}, None
        return [each for final in added for each in final.block.transactions]

    def _is_current(self, reply: BlocksReply) -> bool:
        head, roster = self.chain.head.header, self.federation.roster
        for each, at in confirmations(self.federation, head, reply.heartbeats, time.time()).items():
            self.confirmed[each] = max(at, self.confirmed.get(each, at))
        if len(self.confirmed) < roster.quorum or reply.blocks:
            return False
        self._quorum_at = self._quorum_at or time.monotonic()
        is_unanimous = len(self.answering) == len(roster.validators)
        return is_unanimous or time.monotonic() - self._quorum_at >= DOUBT_S

    def ask(self, question: Question) -> bool:
        credential = pki.make_credential(self.root, OPERATOR, now=time.time(), lifetime_s=DAY_S)
        tls = mqtt.tls_context(self.federation.root_certificate, credential)
        brokers = list(self.brokers.values())
        session = Session(self.federation.id, self.identity, brokers, tls, self._timeout_s)
        return asyncio.run(session.ask(question))

    def _exchange(self, transactions: Sequence[Transaction]) -> list[Transaction] | None:
        """Until these are final, or with none, until this copy is current. None if time runs out.

        Gives each one as the ledger has it.
        """
        own, waiting = set(transactions), {_purpose(each): each for each in transactions}
        final, submit_at, pause_s = dict(waiting), 0.0, SUBMIT_AGAIN_S

        def requests() -> Iterator[Message]:
            nonlocal submit_at, pause_s
            if time.monotonic() >= submit_at:
                submit_at, pause_s = time.monotonic() + pause_s, 2 * pause_s
                yield from map(Submission, chunks(tuple(waiting.values()), MAX_TRANSACTIONS))
            yield BlocksRequest(ANY_CLOUDLET, self.chain.height)

        def is_done(reply: BlocksReply) -> bool:
            added = self._take(reply, own)
            if not own:
                return self._is_current(reply)
            for transaction in added:
                if waiting.pop(purpose := _purpose(transaction), None) is not None:
                    final[purpose] = transaction
            return not waiting

        question = Question(requests, POLL_S, BlocksReply, f"{OPERATOR}/+", is_done)
        return list(final.values()) if self.ask(question) else None

    def sync(self) -> None:
        if self._exchange(()) is None:
            roster = self.federation.roster
            raise InputError(
                f"{len(self.confirmed)} of {len(roster.validators)} cloudlets answer, and the "
                f"ledger needs {roster.quorum}; are they running, with their clocks right?"
            )

    def submit(self, actions: Sequence[OperatorAction], annex: bytes = b"") -> list[str]:
        """Returns the transactions' ids once all are final. If one breaks a rule, none is sent."""
        draft, key = rules.Draft(self.federation, time.time()), self.identity.signing_key
        try:
            for action in actions:
                draft.apply(action)
        except RefusedError as error:
            raise InputError(str(error)) from None
        expires_at = expiry_of_orders(self.chain, time.time())
        transactions = [
            Transaction.signed(self.federation.id, replace(each, expires_at=expires_at), key, annex)
            for each in actions
        ]
        if any(transaction.size > MAX_BLOCK_BYTES for transaction in transactions):
            raise InputError("that is more than one block holds; do it in parts")
        return [transaction.id for transaction in self.deliver(transactions)]

    def deliver(self, transactions: Sequence[Transaction]) -> list[Transaction]:
        """Their signatures are the caller's own, and are not checked again in the final block."""
        final = self._exchange(transactions) if transactions else []
        if final is None:
            raise InputError(
                "it is not final yet, but may become so within the hour; check with `members`"
            )
        return final


@contextmanager
def open_desk(config: OperatorConfig, timeout_s: float) -> Iterator[Desk]:
    """Gives a desk whose ledger is current."""
    genesis = load_genesis(config.genesis_file)
    with open_ledger(config.ledger_file, genesis) as store:
        desk = Desk(config, genesis, store, timeout_s)
        desk.sync()
        yield desk
