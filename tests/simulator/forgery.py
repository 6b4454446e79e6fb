"""The blocks that a lying miner makes: sound ones that conflict, and bad ones of every kind."""

import itertools

import msgspec
from msgspec.structs import replace

from cloudlet.chain.round_rules import cohort_of
from common.digests import DIGEST_BYTES
from common.ledger.blocks import Block
from common.ledger.transactions import CommitCohort, PublishModel, Transaction
from common.messages import MAX_UPLOADS_PER_FETCH
from common.model.published import Model, decode_model, model_digest
from common.sequences import chunks
from common.wire import CLOCK_SKEW_S
from tests.simulator.founding import ROUND, SCHEDULE, SCHEMA, TWO_FACED_CAR
from tests.simulator.workload import revocation

BAD_ANYWHERE = (
    "a wrong root",
    "no work",
    "a wrong miner",
    "a wrong state",
    "a wrong date",
    "a forged transaction",
)
BAD_COHORTS = ("an upload left out", "a missing upload", "a car twice")
BAD_MODEL = "a wrong model"


class Forger:
    """For one turn. Liars see everything, so they build on an honest cloudlet's ledger and pool."""

    def __init__(self, world, node, turn):
        self._world, self._rng, self._core, self._turn = world, world.rng, node.core, turn
        self._federation = node.core.chain.federation
        self._now = node.now
        self._step = node.core.consensus._conductor.transaction()
        current = self._federation.progress.round
        current = current if current is not None and current.number == ROUND else None
        self._awaits_model = current is not None and current.cohort is not None
        # By dating a block ahead, a liar can try a cohort while the window is still open.
        is_near = self._now > SCHEDULE.settles_at(ROUND) - CLOCK_SKEW_S
        is_open = current is not None and current.cohort is None
        self.awaits_cohort = is_open and (is_near or self._rng.random() < 0.3)

    def _mine(self, *transactions, ahead_s=0.0):
        chain, now = self._core.chain, self._now + ahead_s + self._rng.uniform(0, 0.5)
        # One that the operator sent only to liars, so that there is always a block to make.
        spare = revocation(self._federation.id, f"spare-{chain.height}")
        return chain.mine([*filter(None, transactions), spare], self._turn, now)

    def _with_roll(self, digests):
        roll = b"".join(sorted(set(digests)))
        cohort = Transaction.unsigned(CommitCohort(ROUND, cohort_of(roll)), roll)
        return self._mine(cohort, ahead_s=max(0.0, SCHEDULE.settles_at(ROUND) - self._now))

    def _one_for_each_car(self):
        signed = list(self._world.workload.signed_uploads.items())
        self._rng.shuffle(signed)
        return list({car: digest for digest, (car, *_) in signed}.values())

    def sound_blocks(self):
        """Two that conflict, with two cohorts where the round awaits one."""
        if self.awaits_cohort:
            held = chunks(self._core.uploads.roll(), DIGEST_BYTES)
            return [self._with_roll(held), self._with_roll(self._one_for_each_car())]
        return [self._mine(self._step, *self._core.pool.ripe()), self._mine(self._step)]

    def bad_block(self):
        """What is wrong with it, and the block."""
        if self.awaits_cohort and self._rng.random() < 0.8:
            flaw = self._rng.choice(BAD_COHORTS)
            block = self._with_roll(self._bad_roll(flaw))
        elif self._awaits_model and self._rng.random() < 0.8:
            flaw, block = BAD_MODEL, self._mine(self._bad_model())
        else:
            flaw = self._rng.choice(BAD_ANYWHERE)
            block = self._spoiled(flaw)
        # That one is bad only if a quorum acknowledged the upload, which the referee works out.
        if flaw != "an upload left out":
            self._world.referee.bad_blocks[block.header.hash] = flaw
        return flaw, block

    def _bad_roll(self, flaw):
        roll, signed = self._one_for_each_car(), self._world.workload.signed_uploads
        if flaw == "a missing upload":
            # At times a whole request's worth, which sort before the real ones.
            missing = range(self._rng.choice((1, MAX_UPLOADS_PER_FETCH)))
            return [*roll, *(number.to_bytes(DIGEST_BYTES) for number in missing)]
        if flaw == "a car twice":
            return [*roll, *(digest for digest in signed if signed[digest][0] == TWO_FACED_CAR)]
        victim = signed[self._rng.choice(self._world.referee.promised_uploads() or roll)][0]
        return [digest for digest in roll if signed[digest][0] != victim]

    def _bad_model(self):
        if self._rng.random() < 0.25:
            return Transaction.unsigned(PublishModel(ROUND, None))
        model = Model(ROUND, 2, 2.0, 1.0, (0.0,) * SCHEMA.width**2, (0.0,) * SCHEMA.reference.size)
        if self._step is not None and self._step.annex:
            model = decode_model(SCHEMA, self._step.annex)
        part = self._rng.choice(("theta", "sums"))
        model = replace(model, **{part: tuple(each + 1e-4 for each in getattr(model, part))})
        annex = msgspec.msgpack.encode(model)
        return Transaction.unsigned(PublishModel(ROUND, model_digest(annex)), annex)

    def _spoiled(self, flaw):
        if flaw == "a wrong date":
            return self._mine(ahead_s=SCHEDULE.round_s / 2)
        if flaw == "a forged transaction":
            # A copy of one that is pooled must not pass as checked already.
            copies = [replace(each, signature=bytes(64)) for each in self._core.pool.ripe()]
            own = revocation(self._federation.id, "victim", by=self._world.plan.liars[0])
            return self._mine(*(copies or [own]))
        header, transactions = msgspec.structs.astuple(self._mine(self._step))
        changes = {
            "a wrong root": {"root": bytes(DIGEST_BYTES)},
            "a wrong miner": {"miner": self._core.chain.miner_of(self._turn + 1)},
            "a wrong state": {"state": bytes(DIGEST_BYTES)},
        }
        attempts = (replace(header, nonce=n, **changes.get(flaw, {})) for n in itertools.count())
        bits, works = self._federation.work_bits, flaw != "no work"
        return Block(next(h for h in attempts if h.shows_work(bits) == works), transactions)
