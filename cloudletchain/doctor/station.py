"""Checks on a station's inputs: by the agent's own account if it runs, or else by trying each."""

import asyncio
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from agent.config import StationConfig
from agent.inputs.ocpp import sockets
from agent.inputs.ocpp.config import OcppInput
from agent.inputs.site.config import OcpiInput, PumpsInput
from agent.inputs.site.feeds import site_feeds
from agent.inputs.site.prices import prices_of
from common.config import load_credential
from common.errors import InputError
from common.files.prices import read_prices
from common.findings import Finding
from common.mqtt import CONNECT_TIMEOUT_S
from common.site import Site
from common.token_files import SHORTEST_OWN_TOKEN, read_token

RESTART = "It reads its config only as it starts, so restart the agent."
REMEDIES = {
    "inputs": "Correct the config.",
    "ocpp": "Correct [ocpp], or stop the program that has its port.",
    "back office": "Check the network and `back_office`. Until then, chargers count as offline.",
    "pumps": "Check [inputs.pumps], and that the forecourt's controller sends its token there.",
    "price_file": "Correct the file. The service cannot read under /home or /tmp.",
    "ocpi": "Check the network, and [inputs.ocpi] against what the operator has given you.",
}


def _tried(check: str, attempt: Callable[[], str]) -> Finding:
    try:
        return Finding(check, "ok", attempt())
    except (InputError, OSError, ValueError) as error:
        return Finding(check, "failed", str(error), REMEDIES[check])


def _fit(config: StationConfig) -> str:
    site_feeds(config)
    return "they fit the site"


def _ocpp_listener(config: OcppInput) -> str:
    sockets.listener_tls(config)
    sockets.listen(config).close()
    return f"it can listen on {config.listen}"


def _back_office(config: OcppInput) -> str:
    """No further than TLS: a handshake would take a charger's name and password."""
    tls, (host, port) = sockets.back_office_tls(config), config.back_office_at
    try:
        with ExitStack() as stack:
            plain = stack.enter_context(socket.create_connection((host, port), CONNECT_TIMEOUT_S))
            if tls is not None:
                stack.enter_context(tls.wrap_socket(plain, server_hostname=host))
    except OSError as error:
        raise InputError(f"{config.back_office}: {error.strerror or error}") from None
    return f"{config.back_office} takes a connection"


def _pumps(config: PumpsInput) -> str:
    # The agent makes a token if there is none.
    if config.token_file.exists():
        read_token(config.token_file, SHORTEST_OWN_TOKEN)
    if config.tls_file is not None:
        load_credential(config.tls_file)
    host, port = config.address.host, config.address.port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    socket.create_server((host, port), family=family).close()
    return f"it can listen on {config.listen}"


def _prices(path: Path, site: Site) -> str:
    prices = read_prices(path, prices_of(site))
    return ", ".join(f"{name} {price:g}" for name, price in prices.items())


def _ocpi(config: OcpiInput) -> str:
    from agent.inputs.site.ocpi_client import OcpiClient

    async def fetch_location() -> None:
        client = OcpiClient(config)
        try:
            await client.discover()
            await client.location()
        finally:
            await client.close()

    asyncio.run(fetch_location())
    return f"the operator sends location {config.location_id}"


def _reported_chargers(proxy: Mapping[str, Any] | None) -> Finding:
    if proxy is None:
        return Finding("ocpp", "warning", "the running agent is not relaying", RESTART)
    if not proxy["chargers_connected"]:
        remedy = "Set each charger's back-office address to this machine and `listen`'s port."
        return Finding("ocpp", "warning", "no charger is connected", remedy)
    return Finding("ocpp", "ok", f"{proxy['chargers_connected']} charger(s) connected")


def _reported(check: str, health: Mapping[str, Any] | None) -> Finding:
    if health is None:
        return Finding(check, "warning", "the running agent does not read it", RESTART)
    if health["state"] == "failing":
        return Finding(check, "failed", health["fault"], REMEDIES[check])
    if health["state"] == "waiting":
        return Finding(check, "warning", "nothing has come since the start", REMEDIES[check])
    return Finding(check, "ok", f"last heard {health['age_s']:,.0f} s ago")


def check(config: StationConfig, status: dict[str, Any] | None) -> Iterator[Finding]:
    ocpp, inputs, attempts = config.ocpp, config.inputs, dict[str, Callable[[], str]]()
    if inputs.pumps is not None:
        attempts["pumps"] = partial(_pumps, inputs.pumps)
    if inputs.price_file is not None:
        attempts["price_file"] = partial(_prices, inputs.price_file, config.site)
    if inputs.ocpi is not None:
        attempts["ocpi"] = partial(_ocpi, inputs.ocpi)
    if ocpp is None and not attempts:
        remedy = "Add [ocpp] or [inputs], or use `agent send`."
        yield Finding("inputs", "warning", "the config names none", remedy)
        return
    yield _tried("inputs", partial(_fit, config))
    if ocpp is not None:
        if status is None:
            yield _tried("ocpp", partial(_ocpp_listener, ocpp))
        else:
            yield _reported_chargers(status.get("ocpp"))
        yield _tried("back office", partial(_back_office, ocpp))
    for name, attempt in attempts.items():
        yield (
            _tried(name, attempt) if status is None else _reported(name, status["inputs"].get(name))
        )
