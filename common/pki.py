"""X.509 for the brokers' mutual TLS. A certificate's common name is its member's id.

The operator keeps the root. Each committee gets an issuing key under it, so that certificates can
be issued and renewed while the operator is away. Keys are P-256, which every broker takes.
"""

import ipaddress
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from common.schedule import DAY_S
from common.site import Record

AUTHORITY_LIFETIME_S = 30 * 365 * DAY_S
# A certificate is valid from this long before it is issued, for peers whose clocks are slow.
BACKDATING_S = 3600.0


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())


def _private(key: bytes) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_der_private_key(key, None)
    if not isinstance(loaded, ec.EllipticCurvePrivateKey):
        raise ValueError("it is not an elliptic-curve key")
    return loaded


def public_point(key: bytes) -> bytes:
    compressed = serialization.PublicFormat.CompressedPoint
    return _private(key).public_key().public_bytes(Encoding.X962, compressed)


def certificate_pem(certificate: bytes) -> bytes:
    return x509.load_der_x509_certificate(certificate).public_bytes(Encoding.PEM)


class Credential(Record, frozen=True, array_like=True):
    """A private key, its certificate, and any issuer's below the root; all in DER."""

    key: bytes
    chain: tuple[bytes, ...]

    def __repr__(self) -> str:
        return "Credential(...)"

    @classmethod
    def from_pem(cls, pem: bytes) -> "Credential":
        """Raises ValueError."""
        try:
            key = serialization.load_pem_private_key(pem, None)
            certificates = x509.load_pem_x509_certificates(pem)
            # The library parses these only once they are asked for.
            _ = certificates[0].public_key(), certificates[0].subject
        # Its errors for damaged bytes share no base.
        except Exception as error:
            raise ValueError("it is not a key with its certificate") from error
        chain = (each.public_bytes(Encoding.DER) for each in certificates)
        return cls(key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()), (*chain,))

    def pem(self) -> bytes:
        """One file, so that a key and its certificate are swapped in one step."""
        key = _private(self.key).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return key + b"".join(map(certificate_pem, self.chain))

    @property
    def certificate(self) -> x509.Certificate:
        return x509.load_der_x509_certificate(self.chain[0])

    @property
    def expires_at(self) -> float:
        return self.certificate.not_valid_after_utc.timestamp()

    def names(self, member: str) -> bool:
        certificate, key = self.certificate, serialization.load_der_private_key(self.key, None)
        return certificate.public_key() == key.public_key() and certificate.subject == _name(member)

    def is_valid(self, root: bytes, member: str, host: str | None, now: float) -> bool:
        """As a client's, and with a `host`, as a broker's there."""
        store = verification.Store([x509.load_der_x509_certificate(root)])
        policy = verification.PolicyBuilder().store(store).time(datetime.fromtimestamp(now, UTC))
        try:
            certificate, *issuers = map(x509.load_der_x509_certificate, self.chain)
            policy.build_client_verifier().verify(certificate, issuers)
            if host is not None:
                policy.build_server_verifier(_host_name(host)).verify(certificate, issuers)
            return self.names(member)
        # The chain is another member's bytes, and the library's errors for those share no base.
        except Exception:
            return False


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host_name(host: str) -> x509.IPAddress | x509.DNSName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _draft(
    name: str, point: bytes, now: float, lifetime_s: float, issuers_below: int | None
) -> x509.CertificateBuilder:
    """`issuers_below` is None for a certificate that may not issue others."""
    key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)
    issues = issuers_below is not None
    usage = x509.KeyUsage(not issues, False, False, False, False, issues, issues, False, False)
    return (
        x509.CertificateBuilder(subject_name=_name(name), public_key=key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(datetime.fromtimestamp(now - BACKDATING_S, UTC))
        .not_valid_after(datetime.fromtimestamp(now + lifetime_s, UTC))
        .add_extension(x509.BasicConstraints(issues, issuers_below), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _sign(draft: x509.CertificateBuilder, issuer: x509.Name, issuer_key: bytes) -> bytes:
    key = _private(issuer_key)
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    draft = draft.issuer_name(issuer).add_extension(identifier, critical=False)
    return draft.sign(key, hashes.SHA256()).public_bytes(Encoding.DER)


def make_root(now: float) -> Credential:
    key, name = new_key(), "CloudletChain root"
    draft = _draft(name, public_point(key), now, AUTHORITY_LIFETIME_S, issuers_below=1)
    return Credential(key, (_sign(draft, _name(name), key),))


def make_issuer(root: Credential, epoch: int, now: float) -> Credential:
    key, name = new_key(), f"CloudletChain committee {epoch}"
    draft = _draft(name, public_point(key), now, AUTHORITY_LIFETIME_S, issuers_below=0)
    return Credential(key, (_sign(draft, root.certificate.subject, root.key),))


def certify(
    issuer: Credential, name: str, point: bytes, *, host: str | None, now: float, lifetime_s: float
) -> tuple[bytes, ...]:
    """A client's chain, which with a `host` also serves a broker there. Raises ValueError."""
    uses = [ExtendedKeyUsageOID.CLIENT_AUTH]
    names: list[x509.GeneralName] = [x509.UniformResourceIdentifier(f"urn:cloudletchain:{name}")]
    if host is not None:
        uses.append(ExtendedKeyUsageOID.SERVER_AUTH)
        names.append(_host_name(host))
    draft = (
        _draft(name, point, now, lifetime_s, issuers_below=None)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
    )
    above = issuer.certificate
    certificate = _sign(draft, above.subject, issuer.key)
    return (certificate,) if above.issuer == above.subject else (certificate, *issuer.chain)


def make_credential(
    issuer: Credential, name: str, *, host: str | None = None, now: float, lifetime_s: float
) -> Credential:
    key = new_key()
    chain = certify(issuer, name, public_point(key), host=host, now=now, lifetime_s=lifetime_s)
    return Credential(key, chain)
