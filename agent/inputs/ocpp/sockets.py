"""The relay's listener and TLS settings, with errors that name the config's key or file."""

import socket
import ssl

from agent.inputs.ocpp.config import OcppInput
from common.config import read_file
from common.errors import InputError
from common.web.listening import listen_at

# A peer that has gone without a word is given up after this long, and so is the other side.
SILENCE_S = 60
_PROBES = 3


def listen(config: OcppInput) -> socket.socket:
    try:
        return listen_at(config.listen)
    except InputError as error:
        raise InputError(f"`ocpp.listen`: {error}") from None


def watch_for_silence(connection: socket.socket) -> None:
    """Below the WebSocket, where it adds no frame and asks nothing of a charger's firmware."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in (
        (socket.TCP_KEEPIDLE, SILENCE_S // 2),
        (socket.TCP_KEEPINTVL, SILENCE_S // 2 // _PROBES),
        (socket.TCP_USER_TIMEOUT, SILENCE_S * 1000),
        (socket.TCP_NODELAY, 1),
    ):
        connection.setsockopt(socket.IPPROTO_TCP, option, value)


def back_office_tls(config: OcppInput) -> ssl.SSLContext | None:
    if not config.back_office_uses_tls:
        return None
    if config.ca_file is None:
        return ssl.create_default_context()
    read_file(config.ca_file)
    try:
        return ssl.create_default_context(cafile=config.ca_file)
    except ssl.SSLError:
        raise InputError(f"{config.ca_file}: it holds no certificate in PEM") from None


def listener_tls(config: OcppInput) -> ssl.SSLContext | None:
    certificate, key = config.tls_certificate_file, config.tls_key_file
    if certificate is None or key is None:
        return None
    read_file(certificate)
    read_file(key)
    if key.stat().st_mode & 0o077:
        raise InputError(f"{key}: others can read this key; run chmod 600 on it")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password at all, OpenSSL would ask for one on the terminal.
        context.load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        cause = f"it is not the unencrypted PEM key of the certificate in {certificate}"
        raise InputError(f"{key}: {cause}") from None
    return context
