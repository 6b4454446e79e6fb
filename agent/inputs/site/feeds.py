"""Starts the inputs that a station's config names."""

from agent.config import StationConfig
from agent.daemon import Feed


def site_feeds(config: StationConfig) -> list[Feed]:
    return []
