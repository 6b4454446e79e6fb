"""What a cloudlet's operator sets. The rest follows from the federation file."""

from common.config import DaemonConfig


class CloudletConfig(DaemonConfig, frozen=True, kw_only=True, tag="cloudlet"):
    pass
