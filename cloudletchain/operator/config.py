"""The operator's files."""

from pathlib import Path

from common.config import MemberConfig


class OperatorConfig(MemberConfig, frozen=True, kw_only=True, tag="operator"):
    # The root's key and certificate.
    root_file: Path
    # Its own verified copy, which each command brings up to date.
    ledger_file: Path
