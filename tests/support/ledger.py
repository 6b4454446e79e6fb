"""A ledger that a test writes by itself, holding every cloudlet's key."""

import secrets
from dataclasses import replace

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cloudlet.chain import round_rules
from cloudlet.chain.chain import Chain
from cloudlet.rounds.averaging import Outcome
from common.battery.health import shipped_health_model
from common.battery.published import CheckSet
from common.battery.training_terms import DEFAULT_TERMS
from common.battery.windows import SMALL
from common.committee import deal_committee
from common.identity import Identity
from common.ledger import transactions as acts
from common.ledger.blocks import Commit, FinalBlock, vote_covered
from common.ledger.messages import BlocksReply, Heartbeat, SyncReply, SyncRequest
from common.ledger.transactions import Transaction
from common.members import ANY_CLOUDLET
from common.model.published import Model, model_digest
from firmware_sim.battery.check_set import start_of
from tests.support.federation import CLOUDLETS, NOON, Bench, signed


def a_model(federation, round_number, weight):
    schema = federation.schema
    sums, theta = (0.0,) * schema.width**2, (weight,) * schema.reference.size
    return Model(round_number, 5, 1.0, 1.0, sums, theta)


class Ledger:
    def __init__(self, founding, now=NOON):
        # A copy, as members that enrol here are added to it.
        self.founding = replace(founding, identities=dict(founding.identities))
        self.blocks, self.now = [founding.genesis.final], now
        self.chain = Chain(founding.genesis, self.blocks)

    @property
    def federation(self):
        return self.chain.federation

    def sign(self, action, by="operator"):
        return Transaction.signed(
            self.federation.id, action, self.founding.identities[by].signing_key
        )

    def finalise(self, block, signers=None):
        header, roster = block.header, self.federation.roster
        covered = vote_covered(
            self.federation.id, header.height, header.turn, "precommit", header.hash
        )
        signers = list(roster.validators)[: roster.quorum] if signers is None else signers
        signatures = {
            each: self.founding.identities[each].signing_key.sign(covered) for each in signers
        }
        return FinalBlock(block, Commit(header.turn, signatures))

    def add(self, *transactions):
        """One final block. A bare action is signed by the operator."""
        transactions = [t if isinstance(t, Transaction) else self.sign(t) for t in transactions]
        block = self.chain.mine(transactions, 0, self.now)
        assert block is not None
        assert len(block.transactions) == len(transactions)
        self.chain.append(self.finalise(block))
        self.blocks += self.chain.take_unsaved()

    def token(self, member, role="vehicle", broker=None, lifetime_s=3600, by="operator"):
        """Gives a function from an identity, by default a new one, to its enrolment."""
        key = Ed25519PrivateKey.generate()
        invitation = acts.Invitation(
            member, role, key.public_key().public_bytes_raw(), self.now + lifetime_s, broker
        )
        signature = self.founding.identities[by].signing_key.sign(
            invitation.covered(self.federation.id)
        )

        def use(identity=None):
            identity = identity or self.founding.identities.setdefault(
                member, Identity.generate(member)
            )
            action = acts.Enrol(invitation, signature, identity.public)
            return Transaction.signed(self.federation.id, action, key)

        return use

    def join(self, cloudlet):
        self.add(self.token(cloudlet, "cloudlet")())
        self.add(self.sign(acts.Register(cloudlet), by=cloudlet))

    def deal(self, *members):
        cloudlets = [self.federation.roster.cloudlet[member] for member in members]
        epoch, root = self.federation.committee.epoch + 1, self.founding.root
        dealt = deal_committee(
            cloudlets, faults=1, epoch=epoch, key_bits=2048, root=root, now=self.now
        )
        self.add(acts.Deal(dealt))

    def open_round(self, number):
        self.now = self.federation.schedule.opens_at(number)
        self.add(Transaction.unsigned(round_rules.due_opening(self.federation, self.now)))

    def cohort(self, digests=(), strangers=0):
        number = self.federation.progress.round.number
        self.now = max(self.now, self.federation.schedule.settles_at(number))
        roll = b"".join(sorted([*digests, *(secrets.token_bytes(32) for _ in range(strangers))]))
        return Transaction.unsigned(acts.CommitCohort(number, round_rules.cohort_of(roll)), roll)

    def model(self, model):
        encoded = msgspec.msgpack.encode(model)
        return Transaction.unsigned(acts.PublishModel(model.round, model_digest(encoded)), encoded)

    def learn(self, number, weight):
        self.open_round(number)
        self.add(self.cohort(strangers=self.federation.progress.round.min_cohort))
        self.add(self.model(a_model(self.federation, number, weight)))

    def start_battery(self, terms=DEFAULT_TERMS):
        checks = CheckSet(bytes(4 * SMALL.steps * SMALL.signals), (1.0,))
        action, annex = start_of(self.federation, shipped_health_model(), checks, terms)
        self.add(transaction := msgspec.structs.replace(self.sign(action), annex=annex))
        return transaction

    def battery_model(self, number, weights):
        model = shipped_health_model().holding(weights).published()
        return Outcome("accepted", model).transaction(number)

    def learn_battery(self, number, weights):
        self.open_round(number)
        self.add(self.cohort(strangers=self.federation.progress.round.min_cohort))
        self.add(self.battery_model(number, weights))
        self.add(self.model(a_model(self.federation, number, 0.0)))

    def reply_to(self, agent, beating=None):
        """What a real cloudlet with this ledger tells the agent, having heard these cloudlets."""
        validators = list(self.federation.roster.validators)
        server = Bench(self.founding, validators[0], agent.now)
        self.feed(server)
        heartbeat = Heartbeat(self.chain.height, self.chain.head.header.hash)
        for cloudlet in validators if beating is None else beating:
            server.deliver(*signed(self.founding, cloudlet, heartbeat, agent.now))
        client = agent.core.ledger
        # In a member's name, as a revoked agent gets no answer.
        asker = next(iter(self.federation.vehicles))
        server.receive(
            asker, SyncRequest(ANY_CLOUDLET, client.head.height, client.models.held, True)
        )
        (reply,) = server.take(SyncReply)
        return msgspec.structs.replace(reply, to=agent.member)

    def bench(self, member, **options):
        """That member, up to date."""
        self.feed(bench := Bench(self.founding, member, self.now, **options))
        return bench

    def feed(self, bench):
        """Bring a cloudlet or an agent up to this ledger's head, and its clock up to this one."""
        bench.now = max(bench.now, self.now)
        if bench.member.startswith(CLOUDLETS):
            bench.receive("cloudlet-1", BlocksReply(bench.member, tuple(self.blocks[1:]), ()))
        else:
            bench.receive("cloudlet-1", self.reply_to(bench))
