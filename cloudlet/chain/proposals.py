"""The proposals heard at one height, each signed by the miner whose turn it is."""

from cloudlet.chain.chain import require_intact
from cloudlet.chain.votes import Votes
from common.digests import digest_of
from common.errors import BadMessageError
from common.federation import Federation
from common.identity import Identity
from common.ledger.blocks import Block, miner_order
from common.ledger.messages import Proposal, Tally
from common.ledger.transactions import RefusedError


class Proposals:
    def __init__(self, federation: Federation, height: int, votes: Votes) -> None:
        self._federation = federation
        self._height = height
        self._votes = votes
        self._order = miner_order(federation.id, height, federation.roster)
        self._by_turn: dict[int, Proposal] = {}

    def proposer(self, turn: int) -> str:
        return self._order[turn % len(self._order)]

    def _covered(self, turn: int, block: Block, backing: Tally | None) -> bytes:
        valid_turn = -1 if backing is None else backing.turn
        named = (self._federation.id, self._height, turn, block.header.hash, valid_turn)
        return digest_of("cloudletchain proposal", *named)

    def make(self, identity: Identity, turn: int, block: Block, backing: Tally | None) -> Proposal:
        signature = identity.signing_key.sign(self._covered(turn, block, backing))
        proposal = self._by_turn[turn] = Proposal(turn, block, backing, signature)
        return proposal

    def add(self, proposal: Proposal) -> None:
        """Of a miner that equivocates, keeps the first, until a quorum has voted for another."""
        turn, block_hash = proposal.turn, proposal.block.header.hash
        known = self._by_turn.get(turn)
        quorums = (self._votes.quorum(turn, "prevote"), self._votes.quorum(turn, "precommit"))
        is_chosen = any(each is not None and each.block_hash == block_hash for each in quorums)
        if known is None or (is_chosen and known.block.header.hash != block_hash):
            self._require_genuine(proposal)
            self._by_turn[turn] = proposal
            self._votes.note_turn(self.proposer(turn), turn)

    def _require_genuine(self, proposal: Proposal) -> None:
        turn, block, backing = proposal.turn, proposal.block, proposal.backing
        proposer = self._federation.roster.validators[self.proposer(turn)]
        if not proposer.has_signed(self._covered(turn, block, backing), proposal.signature):
            raise BadMessageError("forged", "a proposal is not its miner's")
        if backing is None:
            is_in_order = block.header.turn == turn
        else:
            self._votes.require_genuine(backing, backing.signatures)
            is_for_it = (backing.phase, backing.block_hash) == ("prevote", block.header.hash)
            is_quorum = len(backing.signatures) >= self._federation.roster.quorum
            is_in_order = is_for_it and is_quorum and backing.turn < turn
        if not is_in_order:
            raise BadMessageError("malformed", "a proposal is neither new nor backed by a quorum")
        try:
            # Otherwise whoever passed it on could spoil it, and shut the real one out.
            require_intact(self._federation, block)
        except RefusedError as error:
            raise BadMessageError("malformed", f"a proposal is broken: {error}") from None

    def in_turn(self, turn: int) -> Proposal | None:
        return self._by_turn.get(turn)

    def chosen_by(self, quorum: Tally | None) -> Proposal | None:
        if quorum is None or (proposal := self._by_turn.get(quorum.turn)) is None:
            return None
        return proposal if proposal.block.header.hash == quorum.block_hash else None

    def keep_around(self, turn: int) -> None:
        self._by_turn = {at: each for at, each in self._by_turn.items() if abs(at - turn) <= 1}
