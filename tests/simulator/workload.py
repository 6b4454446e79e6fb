"""What the operator and the cars send, and which of it the chain then owes them."""

import msgspec

from common import wire
from common.ledger.messages import Submission
from common.ledger.transactions import Enrol, Invitation, Revoke, Transaction
from common.members import OPERATOR
from tests.simulator.founding import ROUND, SCHEDULE, TWO_FACED_CAR, public_of, uploads
from tests.simulator.shortcuts import signer


def signed(federation_id, sender, message, now):
    """The topic and the payload."""
    topic = wire.topic(federation_id, type(message), message.address(sender))
    body = msgspec.msgpack.encode(message)
    return topic, wire.sign(federation_id, signer(sender), topic, body, round(now * 1e6))


def revocation(federation_id, member, by=OPERATOR):
    return Transaction.signed(federation_id, Revoke(member), signer(by).signing_key)


def enrolment(federation_id, member, role):
    token = f"token-{member}"
    invitation = Invitation(member, role, public_of(token).verify_key, 10 * SCHEDULE.round_s)
    signature = signer(OPERATOR).signing_key.sign(invitation.covered(federation_id))
    action = Enrol(invitation, signature, public_of(member))
    return Transaction.signed(federation_id, action, signer(token).signing_key)


class Workload:
    def __init__(self, world):
        self._world, self._rng, self._id = world, world.rng, world.genesis.federation.id
        # The ids of the transactions that an honest cloudlet has stored.
        self._owed = set()
        self._submitted = 0
        self.signed_uploads = {
            wire.digest(car, upload): (car, *signed(self._id, car, upload, world.clock.now))
            for car, upload, _ in uploads()
        }

    def _send(self, sender, topic, payload, reach):
        """`reach` is each cloudlet's chance of being sent it, though one always is."""
        nodes = list(self._world.network.nodes.values())
        for node in [n for n in nodes if self._rng.random() < reach] or [self._rng.choice(nodes)]:
            self._world.network.carry(sender, node, topic, payload)

    def _submit(self, transaction):
        packet = signed(self._id, OPERATOR, Submission((transaction,)), self._world.clock.now)
        self._send(OPERATOR, *packet, reach=self._rng.choice((0.0, 0.5, 1.0, 1.0)))

    def submit_any(self):
        self._submitted += 1
        if self._rng.random() < 0.5:
            self._submit(enrolment(self._id, f"vehicle-new-{self._submitted}", "vehicle"))
        else:
            self._submit(revocation(self._id, f"token-{self._submitted}"))

    def change_validators(self):
        plan = self._world.plan
        if plan.joiner is not None:
            self._submit(enrolment(self._id, plan.joiner, "cloudlet"))
        if plan.leaver is not None:
            self._submit(revocation(self._id, plan.leaver))

    def book_uploads(self):
        """Early, while storms may still blow; at leisure; or just as the window closes."""
        clock, rng, closes_at = self._world.clock, self._rng, SCHEDULE.closes_at(ROUND)
        for car, *packet in self.signed_uploads.values():
            reaches = (0.0, 0.5) if car == TWO_FACED_CAR else (0.0, 0.5, 0.8, 1.0, 1.0, 1.0)
            moments = (
                clock.now + rng.uniform(0, 3),
                closes_at - 99,
                closes_at + rng.uniform(-3, 1),
            )
            if rng.random() < 0.9:
                clock.at(rng.choice(moments), self._send, car, *packet, rng.choice(reaches))

    def on_writes(self, node, writes):
        for table, _, value in writes:
            if table == "pool" and value is not None and node.name != self._world.plan.leaver:
                self._owed.add(msgspec.msgpack.decode(value, type=Transaction).id)

    def undone(self, federation, round_step):
        """What is still owed, if anything, once the round should have got to `round_step`."""
        plan, latest = self._world.plan, federation.progress.find(ROUND)
        if not self._owed <= self._world.referee.transactions:
            return "a pooled transaction is not final"
        if plan.joiner in federation.roster.cloudlet.keys() - federation.roster.validators.keys():
            return "the new cloudlet has not registered"
        if latest is None:
            return "the round has not opened"
        if round_step == "next round":
            return None if federation.progress.find(ROUND + 1) else "the next round has not opened"
        if round_step != "open" and latest.cohort is None:
            return "the round has no cohort"
        return "the round has no model" if round_step == "model" and not latest.is_over else None
