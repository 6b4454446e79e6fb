"""One real cloudlet of four, whose three peers a test plays move by move."""

from cloudlet.chain.proposals import Proposals
from cloudlet.chain.votes import Votes
from common.ledger.messages import Ballot, Submission, Tally
from common.ledger.transactions import Revoke
from tests.support.federation import Bench


def hash_of(block):
    return block and block.header.hash


class Scripted(Bench):
    """Blocks and votes are for the height after `ledger`'s. A block of None means nil."""

    def __init__(self, ledger, mines_in_turn=3):
        super().__init__(ledger.founding, ledger.chain.miner_of(mines_in_turn), ledger.now)
        self.ledger, self.archive = ledger, list(ledger.blocks)
        self.peers = [ledger.chain.miner_of(turn) for turn in range(4) if turn != mines_in_turn]
        self.restart()

    @property
    def tendermint(self):
        return self.core.consensus.tendermint

    @property
    def height(self):
        return self.ledger.chain.height + 1

    def block(self, turn, revoking="token-a"):
        return self.ledger.chain.mine([self.ledger.sign(Revoke(revoking))], turn, self.now)

    def tally(self, turn, phase, block, voters):
        votes, identities = Votes(self.ledger.federation, self.height), self.founding.identities
        cast = [votes.cast(identities[each], turn, phase, hash_of(block)) for each in voters]
        signatures = {voter: s for each in cast for voter, s in each.signatures.items()}
        return Tally(turn, phase, hash_of(block), signatures)

    def hear(self, turn, phase, block, voters):
        self.receive(self.peers[0], Ballot(self.height, (self.tally(turn, phase, block, voters),)))

    def propose(self, turn, block, backing=None, by=None):
        federation, miner = self.ledger.federation, by or self.ledger.chain.miner_of(turn)
        proposals = Proposals(federation, self.height, Votes(federation, self.height))
        proposal = proposals.make(self.founding.identities[miner], turn, block, backing)
        self.receive(miner, Ballot(self.height, (), proposal))

    def give_work(self):
        """Returns once the transaction has waited its time in the pool."""
        transaction = self.ledger.sign(Revoke("token-pooled"))
        self.receive("operator", Submission((transaction,)))
        self.wait(self.federation.t_pool_s)
        return transaction

    def lock_on(self, turn):
        block = self.block(turn)
        self.propose(turn, block)
        self.hear(turn, "prevote", block, self.peers[:2])
        assert self.said() == [(turn, phase, hash_of(block)) for phase in ("prevote", "precommit")]
        return block

    def skip_to(self, turn):
        self.hear(turn, "precommit", None, self.peers[:2])

    def said(self):
        """Its own new votes since the last call, as (turn, phase, block hash)."""
        tallies = (tally for ballot in self.take(Ballot) for tally in ballot.tallies)
        return [(each.turn, each.phase, each.block_hash) for each in tallies]
