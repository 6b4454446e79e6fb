"""Agreement on one block: Algorithm 1 of Buchman, Kwon and Milosevic, "The latest gossip on BFT
consensus" (2018). Comments give its line numbers. Its rounds are called turns here.

Three things are added. With nothing to decide, a validator sleeps at the start of a turn. It stores
its standing before it sends, so a restart never makes it vote twice or forget a lock. And
`reminder` supplies the reliable gossip that the paper assumes.
"""

from collections.abc import MutableMapping
from typing import Literal, Protocol

from cloudlet.chain.proposals import Proposals
from cloudlet.chain.votes import Votes
from common.context import Context
from common.ledger.blocks import Block, Commit, FinalBlock, Phase
from common.ledger.messages import Ballot, Proposal, Tally
from common.site import Record

Step = Literal["propose", "prevote", "precommit"]

FIRST_TIMEOUT_S: dict[Step, float] = {"propose": 1.0, "prevote": 0.25, "precommit": 0.25}
EXTRA_TIMEOUT_PER_TURN_S = 0.5
# The paper's grow without end, which would let a liar buy ever longer delays with empty turns.
LONGEST_TIMEOUT_S = 30.0


class Judge(Protocol):
    def has_work(self) -> bool: ...

    def mine(self, turn: int) -> Block | None: ...

    def is_valid(self, block: Block) -> bool:
        """By the ledger's rules, on which every validator agrees."""

    def approves(self, block: Block) -> bool | None:
        """By its own clock, uploads and sums. None while some are missing: not yet received.

        Validators may differ on this, so it is not asked of a block that a quorum has prevoted
        for. Otherwise some could be locked for ever on a block that the rest never accept.
        """


class Lock(Record, frozen=True, array_like=True):
    turn: int
    block_hash: bytes


class Standing(Record, frozen=True):
    height: int
    turn: int = 0
    step: Step = "propose"
    lock: Lock | None = None
    # Its own of this turn, and the last turn's, which bring others as far as this one.
    votes: tuple[Tally, ...] = ()


class Tendermint:
    def __init__(
        self,
        context: Context,
        judge: Judge,
        standing: Standing,
        blocks: MutableMapping[str, Proposal],
    ) -> None:
        """`blocks` is stored along with `standing`: its own proposal, and the valid one."""
        self.height, self.turn, self.step = standing.height, standing.turn, standing.step
        self.decision: FinalBlock | None = None
        self.timeouts: dict[Step, float] = {}
        self._lock = standing.lock
        self._context = context
        self._judge = judge
        self._blocks = blocks
        self._votes = Votes(context.federation, self.height)
        self._proposals = Proposals(context.federation, self.height, self._votes)
        self._unsent: list[Tally | Proposal] = []
        for tally in standing.votes:
            self._votes.add(tally)
        if (own := self._own_proposal) is not None:
            self._proposals.add(own)

    @property
    def standing(self) -> Standing:
        votes = (*self._votes.in_turn(self.turn - 1), *self._votes.in_turn(self.turn))
        return Standing(self.height, self.turn, self.step, self._lock, votes)

    @property
    def is_awake(self) -> bool:
        return self.step != "propose" or "propose" in self.timeouts

    @property
    def _own_proposal(self) -> Proposal | None:
        own = self._blocks.get("own")
        return own if own is not None and own.turn == self.turn else None

    def receive(self, ballot: Ballot) -> None:
        """Raises BadMessageError."""
        try:
            for tally in ballot.tallies:
                self._votes.add(tally)
            if ballot.proposal is not None:
                self._proposals.add(ballot.proposal)
        finally:
            if self._votes.turn_reached > self.turn:  # 55
                self._start(self._votes.turn_reached)
            self._votes.keep_around(self.turn)
            self._proposals.keep_around(self.turn)

    def take_ballot(self) -> Ballot | None:
        """What it has newly said. Store `standing` first."""
        unsent, self._unsent = self._unsent, []
        tallies = tuple(each for each in unsent if isinstance(each, Tally))
        proposals = [each for each in unsent if isinstance(each, Proposal)]
        return (
            Ballot(self.height, tallies, proposals[-1] if proposals else None) if unsent else None
        )

    def reminder(self) -> tuple[tuple[Tally, ...], Proposal | None]:
        """Every vote that it counts, and the proposal if it is its own or a quorum backs it."""
        backed = self._proposals.chosen_by(self._votes.quorum(self.turn, "prevote"))
        return self.standing.votes, backed or self._own_proposal

    def advance(self) -> None:
        while self.decision is None and (
            self._decide()
            or self._wake()
            or self._propose()
            or self._prevote()
            or self._precommit()
            or self._time_out()
        ):
            pass

    def _start(self, turn: int) -> None:  # 11
        self.turn, self.step, self.timeouts = turn, "propose", {}

    def _schedule(self, step: Step) -> None:
        timeout_s = min(
            FIRST_TIMEOUT_S[step] + self.turn * EXTRA_TIMEOUT_PER_TURN_S, LONGEST_TIMEOUT_S
        )
        self.timeouts.setdefault(step, self._context.now + timeout_s)

    def _vote(self, phase: Phase, block_hash: bytes | None) -> None:
        self._unsent.append(self._votes.cast(self._context.identity, self.turn, phase, block_hash))
        self.timeouts.pop(self.step, None)
        self.step = phase

    def _wake(self) -> bool:
        if self.is_awake:
            return False
        is_stirring = self._votes.in_turn(self.turn) or self._proposals.in_turn(self.turn)
        if is_stirring or "valid" in self._blocks or self._judge.has_work():
            # A miner needs this too, as it may have been woken with nothing to propose.
            self._schedule("propose")  # 21
        return self.is_awake

    def _propose(self) -> bool:  # 14
        if "propose" not in self.timeouts or self._own_proposal is not None:
            return False
        if self._proposals.proposer(self.turn) != self._context.identity.id:
            return False
        valid = self._blocks.get("valid")
        block = self._judge.mine(self.turn) if valid is None else valid.block
        if block is None:
            return False
        backing = None if valid is None else valid.backing
        own = self._blocks["own"] = self._proposals.make(
            self._context.identity, self.turn, block, backing
        )
        self._unsent.append(own)
        return True

    def _lock_allows(self, proposal: Proposal) -> bool:  # 23, 29
        valid_turn = -1 if proposal.backing is None else proposal.backing.turn
        lock = self._lock
        return (
            lock is None or lock.turn <= valid_turn or lock.block_hash == proposal.block.header.hash
        )

    def _prevote(self) -> bool:  # 22, 28
        proposal = self._proposals.in_turn(self.turn) if self.step == "propose" else None
        if proposal is None:
            return False
        block = proposal.block
        is_sound = self._judge.is_valid(block) and (
            proposal.backing is not None or self._judge.approves(block)
        )
        if is_sound is None:
            return False
        is_backed = is_sound and self._lock_allows(proposal)
        self._vote("prevote", block.header.hash if is_backed else None)
        return True

    def _precommit(self) -> bool:
        prevotes = None if self.step == "propose" else self._votes.quorum(self.turn, "prevote")
        if prevotes is None:
            return False
        if prevotes.block_hash is None:  # 44
            if is_due := self.step == "prevote":
                self._vote("precommit", None)
            return is_due
        valid, proposal = self._blocks.get("valid"), self._proposals.chosen_by(prevotes)
        is_first_time = valid is None or valid.turn < self.turn
        if proposal is None or not is_first_time or not self._judge.is_valid(proposal.block):  # 36
            return False
        if self.step == "prevote":
            self._lock = Lock(self.turn, prevotes.block_hash)
            self._vote("precommit", prevotes.block_hash)
        self._blocks["valid"] = Proposal(self.turn, proposal.block, prevotes, b"")  # 42
        return True

    def _decide(self) -> bool:  # 49
        for turn in (self.turn - 1, self.turn):
            precommits = self._votes.quorum(turn, "precommit")
            proposal = self._proposals.chosen_by(precommits)
            if precommits and proposal and self._judge.is_valid(proposal.block):
                self.decision = FinalBlock(proposal.block, Commit(turn, precommits.signatures))
        return self.decision is not None

    def _time_out(self) -> bool:
        quorum = self._context.federation.roster.quorum
        if self.step == "prevote" and len(self._votes.voters(self.turn, "prevote")) >= quorum:  # 34
            self._schedule("prevote")
        if len(self._votes.voters(self.turn, "precommit")) >= quorum:  # 47
            self._schedule("precommit")
        expired = [step for step, at in self.timeouts.items() if self._context.is_due(at)]
        if "propose" in expired:  # 57
            self._vote("prevote", None)
        elif "prevote" in expired:  # 61
            self._vote("precommit", None)
        elif expired:  # 65
            self._start(self.turn + 1)
        return bool(expired)
