"""Runs a station agent as a process, with its inputs."""

from functools import partial

from agent.config import StationConfig
from agent.daemon import Feed, run_agent
from agent.inputs.site.feeds import site_feeds
from agent.station.core import StationCore
from common.config import load_membership


def run_station(config: StationConfig) -> None:
    def run_core(*feeds: Feed) -> None:
        build = partial(StationCore, site=config.site, demands=config.privacy)
        run_agent(config, load_membership(config), build, *site_feeds(config), *feeds)

    if config.ocpp is None:
        run_core()
    else:
        from agent.inputs.ocpp.proxy import run_with_proxy

        run_with_proxy(config.ocpp, config.site, run_core)
