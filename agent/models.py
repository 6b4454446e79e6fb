"""The model in use, and the one before it. Neither is taken unless the ledger names its hash."""

from common.context import Context
from common.errors import BadMessageError
from common.model.published import REFERENCE_MODEL, Model, decode_model, model_digest, theta_of
from common.model.schema import Floats

KEPT = 2


class Models:
    def __init__(self, context: Context) -> None:
        self.model: Model | None = None
        # The digests of those that it holds, oldest first.
        self.held: tuple[bytes, ...] = ()
        self._context = context
        self._stored = context.state.table("models", bytes)

    @property
    def round(self) -> int:
        return REFERENCE_MODEL if self.model is None else self.model.round

    @property
    def theta(self) -> Floats:
        return theta_of(self._context.federation.schema, self.model)

    @property
    def lacks_latest(self) -> bool:
        return any(m.digest not in self.held for m in self._context.federation.progress.models[-1:])

    def offer(self, encoded: bytes) -> None:
        """Raises BadMessageError."""
        federation, digest = self._context.federation, model_digest(encoded)
        if digest not in {model.digest for model in federation.progress.models}:
            raise BadMessageError("forged", "its model is not on the ledger")
        try:
            decode_model(federation.schema, encoded)
        except ValueError as error:
            raise BadMessageError("malformed", str(error)) from None
        self._stored[digest.hex()] = encoded
        self.choose()

    def choose(self) -> None:
        """Use the newest that it holds of those that the ledger still names."""
        federation = self._context.federation
        named = [each.digest for each in federation.progress.models]
        held = tuple(digest for digest in named if digest.hex() in self._stored)[-KEPT:]
        for key in [key for key in self._stored if bytes.fromhex(key) not in held]:
            del self._stored[key]
        if held[-1:] != self.held[-1:]:
            encoded = self._stored[held[-1].hex()] if held else None
            self.model = None if encoded is None else decode_model(federation.schema, encoded)
            self._context.log.info("using the model of round %d", self.round)
        self.held = held
