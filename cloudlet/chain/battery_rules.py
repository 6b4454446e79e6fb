"""What the battery's transactions have to carry."""

import msgspec

from common.battery.published import CheckSet, Weights
from common.ledger.transactions import PublishBattery, RefusedError, StartBattery, require
from common.model.published import model_digest


def parts_of(annex: bytes) -> tuple[bytes, bytes]:
    """The model and the check set of a StartBattery. Raises ValueError."""
    return msgspec.msgpack.decode(annex, type=tuple[bytes, bytes])


def require_annex(action: StartBattery | PublishBattery, annex: bytes) -> None:
    try:
        if isinstance(action, StartBattery):
            model, checks = parts = parts_of(annex)
            named = (action.start.model, action.start.checks)
            is_named = tuple(map(model_digest, parts)) == named
            is_bare = msgspec.msgpack.encode(parts) == annex
            require(is_named and is_bare, "the model or check set does not match its hash")
            Weights.decode(model)
            CheckSet.decode(checks)
        elif action.verdict == "accepted":
            require(model_digest(annex) == action.digest, "the model does not match its hash")
            Weights.decode(annex)
        else:
            is_bare = not annex and action.digest is None
            require(is_bare and action.verdict != "called-off", "that verdict cannot be published")
    except (ValueError, OverflowError, RecursionError):
        raise RefusedError("the battery model or its check set is malformed") from None
