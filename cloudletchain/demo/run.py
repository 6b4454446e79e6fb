"""Plays the demo, writes its report, prints its result and, if asked, goes on serving."""

import socket
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from cloudletchain import options
from common.brokers import Broker
from common.database import naming_errors
from common.founding import Founding
from common.web.listening import listen_at
from firmware_sim.broker import LOOPBACK
from firmware_sim.demo import live
from firmware_sim.demo.run import DemoResult, Pages, Say, played_demo
from firmware_sim.scenario import Scenario


def listen_for_pages(port: int | None) -> Sequence[socket.socket]:
    """The driver's and the operator's. With no port, the system picks free ones."""
    if port is None:
        return [socket.create_server((LOOPBACK, 0)) for _ in range(2)]
    return [listen_at(f"{LOOPBACK}:{each}") for each in (port, port + 1)]


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    founding: Founding
    folder: Path
    seed: int
    # Empty unless it is to serve.
    listeners: Sequence[socket.socket]
    as_json: bool
    say: Say

    def _write_report(self, result: DemoResult) -> None:
        from cloudletchain.demo.page import page_of

        page = page_of(result, self.scenario)
        with naming_errors(report := Path(result.report)):
            report.write_text(page, encoding="utf-8")
        self.say(f"Done. The report is {report}")

    def _print(self, result: DemoResult) -> None:
        from cloudletchain.demo.views import demo_view

        options.print_json(result) if self.as_json else options.show(demo_view(result))
        sys.stdout.flush()

    async def play(self, broker: Broker) -> None:
        demo = played_demo(self.scenario, self.founding, broker, self.folder, self.say)
        async with demo as (result, fleet):
            self._write_report(result)
            if not self.listeners:
                self._print(result)
                return
            from cloudletchain.demo.serving import serve

            urls = (f"http://{LOOPBACK}:{each.getsockname()[1]}/" for each in self.listeners)
            provenance = (*result.provenance, live.PROVENANCE)
            served = replace(result, pages=Pages(*urls), provenance=provenance)
            town = live.LiveTown(fleet, result.reading, self.seed)
            await serve(town, self.listeners, lambda: self._print(served))
