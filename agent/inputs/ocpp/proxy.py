"""Runs the relay for as long as the process, and a station's core beside it whenever it can."""

import logging
import os
import sys
from collections.abc import Callable
from functools import partial

from agent.inputs.ocpp.config import OcppInput
from agent.inputs.ocpp.feed import feed_core
from agent.inputs.ocpp.inbox import Inbox
from agent.inputs.ocpp.relay import Relay
from agent.inputs.ocpp.restarts import keep_running
from common.site import Site
from common.stopping import stop_signal

# The relay waits this long for the interpreter's lock, a few times a frame, while the core is
# busy. Python's own setting is ten times as long.
SWITCH_INTERVAL_S = 0.0005

log = logging.getLogger("cloudletchain.ocpp")


def _discard_unwritable_log() -> None:
    """Python ends with status 120 if it cannot flush a log that is on the full disk."""
    try:
        sys.stderr.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


def run_with_proxy(config: OcppInput, site: Site, run_core: Callable[..., None]) -> None:
    """`run_core` takes feeds, and runs a core with them until that is stopped or fails."""
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    inbox, stop = Inbox(), stop_signal()
    with Relay(config, inbox).running() as relay:

        def has_stopped_relay() -> bool:
            if is_stopping := stop.has_come:
                relay.stop()
            return is_stopping

        feed = partial(feed_core, config, site, inbox, has_stopped_relay)
        keep_running(partial(run_core, feed), relay.is_turning)
    if lost := inbox.status()["queued"]:
        log.warning("stopping with %s OCPP messages relayed but not stored", lost)
    _discard_unwritable_log()
