"""What several test files share."""

from pathlib import Path

from common import messages

MESSAGE_KINDS = {kind.KIND: kind for kind in vars(messages).values() if hasattr(kind, "KIND")}
REPOSITORY = Path(__file__).resolve().parents[2]
