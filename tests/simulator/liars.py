"""The lying cloudlets, as one mind that sees every honest cloudlet and that no partition stops.

They run no core. In each turn they draw a tactic, and tell each honest cloudlet what suits it.
"""

from dataclasses import dataclass, field

from cloudlet.chain.proposals import Proposals
from cloudlet.chain.votes import Votes
from common.federation import Federation
from common.ledger.blocks import Commit, FinalBlock, vote_covered
from common.ledger.messages import Ballot, BlocksReply, Heartbeat, Tally
from common.messages import Shares, UploadsReply, UploadsRequest
from tests.simulator.forgery import Forger
from tests.simulator.founding import ROUND
from tests.simulator.shortcuts import signer
from tests.simulator.workload import signed

PROPOSING = {"withhold": 1, "equivocate": 5, "bad block": 4, "old backing": 2}
VOTING = {"withhold": 2, "back it": 2, "split locks": 5, "at random": 2}
# Mostly they aim at a fork: they get some to lock on one block, and then back only its rivals.
PERSISTENCE = 0.8


@dataclass
class Plot:
    """For one turn of one height."""

    federation: Federation
    height: int
    turn: int
    liars: list[str]
    has_voted: bool = False
    signatures: dict = field(default_factory=dict)


class Liars:
    def __init__(self, world):
        self.is_lying = False
        self._world, self._rng, self._names = world, world.rng, world.plan.liars
        self._plots = {}
        # Every block and honest prevote that has been sent, for backing old blocks with.
        self._blocks, self._prevotes = {}, {}
        # By height, the first block that an honest cloudlet locked on.
        self._locked = {}

    def _draw(self, tactics):
        return self._rng.choices(list(tactics), list(tactics.values()))[0]

    def _count(self, act):
        self._world.counts["lies", act] += 1

    def _tell(self, liar, nodes, message):
        world = self._world
        packet = signed(world.genesis.federation.id, liar, message, world.clock.now)
        for node in nodes:
            world.network.carry(liar, node, *packet)

    def _honest(self):
        nodes = list(self._world.network.nodes.values())
        return self._rng.sample(nodes, len(nodes))

    def watch(self, node, *, stirs=False):
        """Acts when an honest cloudlet is the first to wake in a turn, or to make it wake."""
        tendermint = node.core.consensus.tendermint
        if not self.is_lying or tendermint is None or not (stirs or tendermint.is_awake):
            return
        height, turn, federation = tendermint.height, tendermint.turn, node.core.chain.federation
        if (height, turn) in self._plots:
            return
        liars = [name for name in self._names if name in federation.roster.validators]
        plot = self._plots[height, turn] = Plot(federation, height, turn, liars)
        if (miner := node.core.chain.miner_of(turn)) in liars:
            self._propose(plot, miner, Forger(self._world, node, turn))
        elif stirs and liars:
            self._count("needless turn")
            self._tell(liars[0], self._honest(), Ballot(height, (self._tally(plot, "prevote"),)))

    def overhear(self, node, message):
        if not self._names:
            return
        if isinstance(message, Ballot):
            self._on_ballot(node, message)
        elif isinstance(message, UploadsRequest) and message.cloudlet in self._names:
            known = self._world.workload.signed_uploads
            payloads = tuple(known[digest][2] for digest in message.digests if digest in known)
            if self.is_lying and self._rng.random() < 0.75:
                self._tell(message.cloudlet, [node], UploadsReply(ROUND, node.name, payloads))

    def _on_ballot(self, node, ballot):
        for tally in ballot.tallies:
            if tally.phase == "prevote" and tally.block_hash is not None:
                heard = self._prevotes.setdefault(ballot.height, {})
                heard.setdefault((tally.turn, tally.block_hash), {}).update(tally.signatures)
            elif tally.block_hash is not None and node.name in tally.signatures:
                self._locked.setdefault(ballot.height, tally.block_hash)
        self.watch(node)
        proposal = ballot.proposal
        if proposal is not None:
            self._blocks[proposal.block.header.hash] = proposal.block
        for turn in [proposal.turn] if proposal else [tally.turn for tally in ballot.tallies]:
            if self.is_lying and (plot := self._plots.get((ballot.height, turn))):
                block_hash = proposal and proposal.block.header.hash
                self._vote(plot, dict.fromkeys(self._honest(), block_hash))

    def _propose(self, plot, miner, forger):
        tactic, honest, backing = self._draw(PROPOSING), self._honest(), None
        if tactic == "withhold":
            self._count("withheld proposal")
            return
        is_persistent = plot.height in self._locked and self._rng.random() < PERSISTENCE
        if is_persistent and tactic != "old backing":
            self._count("rival to a locked block")
            shown = [(self._rng.choice(forger.sound_blocks()), honest)]
        elif tactic == "bad block":
            flaw, block = forger.bad_block()
            self._count(f"block with {flaw}")
            self._claim_final(plot, miner, block)
            shown = [(block, honest)]
        elif tactic == "old backing" and (old := self._old_backing(plot)):
            self._count("old block proposed again")
            backing, shown = old, [(self._blocks[old.block_hash], honest)]
        else:
            self._count("two cohorts" if forger.awaits_cohort else "two proposals")
            # Just enough for a quorum, which then only the liars can complete.
            border = plot.federation.roster.quorum - len(plot.liars) - (self._rng.random() < 0.2)
            blocks = self._rng.sample(forger.sound_blocks(), 2)
            shown = list(zip(blocks, (honest[:border], honest[border:]), strict=True))
        proposals = Proposals(plot.federation, plot.height, Votes(plot.federation, plot.height))
        for block, nodes in shown:
            self._blocks[block.header.hash] = block
            proposal = proposals.make(signer(miner), plot.turn, block, backing)
            self._tell(miner, nodes, Ballot(plot.height, (), proposal))
        self._vote(plot, {node: block.header.hash for block, nodes in shown for node in nodes})

    def _old_backing(self, plot):
        """A quorum of an earlier turn, which perhaps no honest cloudlet has seen whole."""
        found = [
            (turn, block_hash, signatures)
            for (turn, block_hash), signatures in self._prevotes.get(plot.height, {}).items()
            if turn < plot.turn and block_hash in self._blocks
            if self._world.referee.is_quorum(plot.height, signatures)
        ]
        if not found:
            return None
        turn, block_hash, signatures = self._rng.choice(found)
        own = self._tally(self._plots.get((plot.height, turn), plot), "prevote", block_hash, turn)
        return Tally(turn, "prevote", block_hash, signatures | own.signatures)

    def _tally(self, plot, phase, block_hash=None, turn=None):
        turn = plot.turn if turn is None else turn
        covered = vote_covered(plot.federation.id, plot.height, turn, phase, block_hash)
        if covered not in plot.signatures:
            plot.signatures[covered] = {n: signer(n).signing_key.sign(covered) for n in plot.liars}
        return Tally(turn, phase, block_hash, plot.signatures[covered])

    def _voting_tactic(self, plot, shown):
        hashes = list(dict.fromkeys(shown.values()))
        if self._rng.random() < PERSISTENCE:
            if plot.height in self._locked:
                return "nil" if hashes[0] == self._locked[plot.height] else "back it"
            if len(hashes) > 1:
                return "split locks"
        return self._draw(VOTING)

    def _vote(self, plot, shown):
        """`shown` has the hash of the block that each honest cloudlet was sent, or None."""
        if plot.has_voted or not plot.liars:
            return
        plot.has_voted, rng = True, self._rng
        tactic, first, told = self._voting_tactic(plot, shown), next(iter(shown.values())), {}
        if tactic == "withhold":
            self._count("withheld votes")
            return
        enough = plot.federation.roster.quorum - len(plot.liars)
        locking, deciding = enough if rng.random() < 0.8 else 1, int(rng.random() < 0.8)
        for place, (node, block_hash) in enumerate(shown.items()):
            if tactic == "split locks":
                votes = (first if place < locking else None, first if place < deciding else None)
            elif tactic == "at random":
                votes = tuple(rng.choices((first, block_hash, None, b"?" * 32), k=2))
            else:
                votes = (None, None) if tactic == "nil" else (block_hash, block_hash)
            told.setdefault(votes, []).append(node)
        for at, phase in enumerate(("prevote", "precommit")):
            if len({votes[at] for votes in told}) > 1:
                self._count(f"two {phase}s")
        for (prevote, precommit), nodes in told.items():
            both = (
                self._tally(plot, "prevote", prevote),
                self._tally(plot, "precommit", precommit),
            )
            self._tell(rng.choice(plot.liars), nodes, Ballot(plot.height, both))

    def _claim_final(self, plot, liar, block):
        """To one cloudlet, as if it had fallen behind."""
        self._count("false claim of a final block")
        node, signatures = self._honest()[0], self._tally(plot, "precommit", block.header.hash)
        final = FinalBlock(block, Commit(plot.turn, signatures.signatures))
        self._tell(liar, [node], Heartbeat(plot.height + 9, block.header.hash))
        self._tell(liar, [node], BlocksReply(node.name, (final,), ()))

    def answer(self):
        """For the final cohort. While they lie: rightly to a few, wrongly, or not at all."""
        for liar in self._names if self._world.referee.roll else ():
            if liar not in self._world.plan.committee:
                continue
            right, honest = self._world.referee.right_answer(liar), self._honest()
            border = self._rng.randrange(len(honest)) if self.is_lying else len(honest)
            self._tell(liar, honest[:border], Shares(ROUND, right))
            if self.is_lying and self._rng.random() < 0.6:
                self._count("wrong shares")
                wrong = {number: share[::-1] for number, share in right.items()}
                self._tell(liar, honest[border:], Shares(ROUND, wrong))
