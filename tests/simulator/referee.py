"""The safety invariants, judged only from what honest cloudlets store and send."""

from collections import defaultdict

from common import wire
from common.digests import DIGEST_BYTES
from common.ledger.messages import Ballot
from common.ledger.transactions import CommitCohort, PublishModel
from common.messages import Shares, UploadStored
from common.model.published import decode_model
from common.sequences import chunks
from tests.simulator import shortcuts
from tests.simulator.founding import SCHEMA, TWO_FACED_CAR, layout, pieces_dealt, uploads


def uploads_by_digest():
    return {wire.digest(upload[0], upload[1]): upload for upload in uploads()}


class Referee:
    def __init__(self, genesis, plan, counts):
        # The first of each kind.
        self.violations = {}
        self.finals = {}
        self.transactions = set()
        self.rosters = {1: genesis.federation.roster}
        # What is wrong with each bad block that a liar has made, by its hash.
        self.bad_blocks = {}
        self.roll = None
        # Honest voters, by height, turn and phase, and then by what they voted for.
        self.votes = defaultdict(lambda: defaultdict(set))
        self._plan, self._counts = plan, counts
        self._uploads = uploads_by_digest()
        self._said = {}
        self._certified = defaultdict(set)
        self._acknowledgers = defaultdict(set)
        self._cohort_height = None
        self._answers = {}

    def flag(self, kind, detail):
        self.violations.setdefault(kind, detail)

    def is_quorum(self, height, honest):
        """With the signature of every liar added."""
        roster = self.rosters[height]
        return len(roster.validators.keys() & {*honest, *self._plan.liars}) >= roster.quorum

    def on_blocks(self, node, finals):
        self.rosters.setdefault(node.core.chain.height + 1, node.core.chain.federation.roster)
        for final in finals:
            header, commit = final.header, final.commit
            first = self.finals.setdefault(header.height, final)
            if first is final:
                self._on_new_block(final)
            elif first.header != header:
                self.flag("fork", f"{node.name} holds another block {header.height}")
            for voter in commit.signatures:
                if voter not in self._plan.liars:
                    self._on_vote(voter, header.height, commit.turn, "precommit", header.hash)

    def _on_new_block(self, final):
        self._counts["blocks", "final"] += 1
        self._counts["blocks", "past turn 0"] += final.commit.turn > 0
        self._counts["blocks", "proposed again"] += final.commit.turn > final.header.turn
        self._counts["blocks", "changing validators"] += (
            final.header.next_roster != final.header.roster
        )
        self.transactions.update(each.id for each in final.block.transactions)
        first = final.block.transactions[0]
        match first.action():
            case CommitCohort():
                self._on_cohort(final.header.height, chunks(first.annex, DIGEST_BYTES))
            case PublishModel():
                self._on_model(first.annex)

    def _on_cohort(self, height, roll):
        self._counts["cohorts", "final"] += 1
        cars = {self._uploads[digest][0] for digest in roll if digest in self._uploads}
        if len(cars) < len(roll):
            self.flag("bad block", "a cohort names a missing upload, or counts a car twice")
        elif self.roll is None:
            self.roll, self._cohort_height = roll, height

    def _on_model(self, annex):
        self._counts["cohorts", "giving a model"] += 1
        sums, _ = layout().sums(sum(self._uploads[digest][2] for digest in self.roll))
        if not annex or decode_model(SCHEMA, annex).sums != tuple(sums.ravel()):
            self.flag("bad block", "the model does not hold the cohort's sums")

    def on_message(self, sender, message):
        if isinstance(message, Ballot):
            for tally in message.tallies:
                if sender in tally.signatures:
                    self._on_vote(sender, message.height, tally.turn, tally.phase, tally.block_hash)
        elif isinstance(message, UploadStored):
            self._acknowledgers[message.digest].add(sender)
        elif isinstance(message, Shares):
            self._on_shares(sender, message)

    def _on_vote(self, voter, height, turn, phase, block_hash):
        if self._said.setdefault((voter, height, turn, phase), block_hash) != block_hash:
            self.flag("double vote", f"{voter} signed two {phase}s at {height}, turn {turn}")
        voters = self.votes[height, turn, phase][block_hash]
        if voter in voters:
            return
        voters.add(voter)
        if phase == "precommit" and block_hash is not None and self.is_quorum(height, voters):
            self._certified[height].add(block_hash)
            if len(self._certified[height]) > 1:
                self.flag("two certificates", f"two blocks {height} can be shown to be final")
            if block_hash in self.bad_blocks:
                self.flag("bad block", f"block {height} has {self.bad_blocks[block_hash]}")

    def right_answer(self, member):
        """For the product of the final cohort."""
        key = layout().key
        product = layout().add([key.split(self._uploads[d][1].ciphertexts) for d in self.roll])
        return shortcuts.answer(key, pieces_dealt(self._plan.committee_faults)[member], product)

    def _on_shares(self, member, shares):
        self._counts["cohorts", "opened"] += not self._answers
        for number, share in shares.pieces.items():
            if self._answers.setdefault((shares.round, number), share) != share:
                self.flag("two cohorts", f"{member} answered for a second product")
        if not self.roll or shares.pieces != self.right_answer(member):
            self.flag("wrong cohort", f"{member} answered for what is not the final cohort")

    def promised_uploads(self):
        """Those that a quorum has acknowledged, as every liar does."""
        heights = [h for h in self.rosters if h <= (self._cohort_height or h)]
        return [
            digest
            for digest, honest in self._acknowledgers.items()
            if any(self.is_quorum(height, honest) for height in heights)
        ]

    def finish(self):
        if self.roll is None:
            return
        cars = [self._uploads[digest][0] for digest in self.roll]
        for digest in self.promised_uploads():
            self._counts["uploads", "acknowledged by a quorum"] += 1
            car = self._uploads[digest][0]
            # A car that signs two is owed a place for either.
            if digest not in self.roll and not (car == TWO_FACED_CAR and car in cars):
                self.flag(
                    "lost upload", f"the cohort leaves out {car}, which a quorum acknowledged"
                )
        self._counts["uploads", "in a cohort"] += len(cars)
