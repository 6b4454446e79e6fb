"""Lets guests in. Any cloudlet pools an enrolment, and the committee's issue the certificates."""

from collections.abc import Iterable

from cloudlet.chain.chain import Chain
from cloudlet.chain.pool import Pool
from common import pki
from common.context import Context
from common.core import Duty, Handlers
from common.errors import BadMessageError
from common.ledger.messages import Admission, Application, Certificate, CertificateRequest
from common.ledger.transactions import Enrol, RefusedError, require
from common.members import GUEST, Member
from common.quota import RateLimit
from common.wire import Signed

# From all guests together, who cannot be told apart. Each asks again a second later.
APPLICATIONS_PER_SECOND = 1000
RENEWALS_PER_SECOND = 2


class Admissions(Duty):
    def __init__(self, context: Context, chain: Chain, pool: Pool) -> None:
        super().__init__(context)
        self._chain = chain
        self._pool = pool
        self._waiting: dict[str, Application] = {}
        self._applications = RateLimit(context, APPLICATIONS_PER_SECOND)
        self._renewals = RateLimit(context, RENEWALS_PER_SECOND)
        self._epoch = 0
        self._issuer: pki.Credential | None = None

    def handlers(self) -> Handlers:
        return {Application: self._on_application, CertificateRequest: self._on_renewal}

    def topics(self) -> Iterable[str]:
        yield self.context.topic(Application, "+")
        yield self.context.topic(CertificateRequest, self.context.identity.id, "+")

    def on_ledger(self) -> None:
        if (committee := self.federation.committee).epoch != self._epoch:
            secrets = committee.secrets_of(self.context.identity)
            self._epoch, self._issuer = committee.epoch, None if secrets is None else secrets.issuer
        for member in [member for member in self._waiting if self.federation.member(member)]:
            self._consider(self._waiting.pop(member))

    def tick(self) -> None:
        self._waiting = {
            member: each
            for member, each in self._waiting.items()
            if each.enrolment is not None and self._pool.holds(each.enrolment)
        }

    def _certify(self, issuer: pki.Credential, member: str, tls_key: bytes) -> tuple[bytes, ...]:
        federation, now = self.federation, self.context.now
        host, lifetime_s = federation.roster.host_of(member), federation.certificate_lifetime_s
        try:
            return pki.certify(issuer, member, tls_key, host=host, now=now, lifetime_s=lifetime_s)
        except ValueError:
            raise RefusedError("the TLS key is not a point of P-256") from None

    def _on_renewal(self, signed: Signed[CertificateRequest]) -> None:
        self._renewals.spend(signed.sender)
        if self._issuer is not None:
            try:
                chain = self._certify(self._issuer, signed.sender, signed.message.tls_key)
            except RefusedError as error:
                raise BadMessageError("malformed", str(error)) from None
            self.context.send(Certificate(signed.sender, chain))

    def _on_application(self, signed: Signed[Application]) -> None:
        self._applications.spend(GUEST)
        self._consider(signed.message)

    def _is_from(self, application: Application, member: Member) -> bool:
        covered = Application.covered(self.federation.id, application.tls_key)
        return member.id == application.member and member.has_signed(covered, application.signature)

    def _consider(self, application: Application) -> None:
        role, member = self.federation.member(application.member) or (None, None)
        try:
            if member is None or role == "operator":
                self._await_enrolment(application)
                return
            is_its_own = self._is_from(application, member)
            require(is_its_own, f"{member.id} is already enrolled; a token works once")
            if self._issuer is not None:
                self._admit(application, self._issuer)
        except RefusedError as error:
            self.context.send(Admission(application.reply_to, refusal=str(error)))

    def _await_enrolment(self, application: Application) -> None:
        if application.enrolment is None:
            raise RefusedError(f"{application.member} is not a member")
        action = application.enrolment.action()
        is_its_own = isinstance(action, Enrol) and self._is_from(application, action.member)
        require(is_its_own, "the application is not signed with the key that it enrols")
        self._pool.add(application.enrolment)
        # A second use of the token must not push the first one's application out.
        if self._pool.holds(application.enrolment):
            self._waiting[application.member] = application

    def _admit(self, application: Application, issuer: pki.Credential) -> None:
        chain = self._certify(issuer, application.member, application.tls_key)
        # A founder's enrolment is the genesis block.
        proof = self._chain.prove(*self._chain.enrolments.get(application.member, (0, 0)))
        genesis = self._chain.genesis.body
        self.context.send(Admission(application.reply_to, None, genesis, proof, chain))
