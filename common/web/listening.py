"""Opening a port, which needs no web framework."""

import os
import socket
import ssl
from pathlib import Path

from common.config import load_credential
from common.endpoints import listening_at
from common.errors import InputError


def listen_at(listen: str) -> socket.socket:
    host, port = listening_at(listen)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise InputError(f"cannot listen on {listen}: {cause}") from None


def server_tls(tls_file: Path | None) -> ssl.SSLContext | None:
    if tls_file is None:
        return None
    # Refuses a file that others can read, or whose key asks for a password.
    load_credential(tls_file)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls_file)
    except OSError as error:
        raise InputError(f"{tls_file}: not a key with its certificate: {error}") from None
    return context
