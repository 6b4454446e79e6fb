"""Every kind of message, by the name that it has in topics."""

from common import messages, reports
from common.ledger import messages as ledger_messages
from common.messages import Message

MESSAGE_KINDS: dict[str, type[Message]] = {
    kind.KIND: kind
    for module in (messages, ledger_messages, reports)
    for kind in vars(module).values()
    if hasattr(kind, "KIND")
}
