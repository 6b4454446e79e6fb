"""A charger's opening request, which goes on as it came but for two headers.

`Host` has to name the back office. `Sec-WebSocket-Extensions` is left out, so that the two sides
agree on no compression, and frames can be read in passing.
"""

import re
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import unquote

END_OF_HEAD = b"\r\n\r\n"
MAX_HEAD_BYTES = 16 * 1024
# OCPP 2.0.1 allows 48.
MAX_ID_LENGTH = 100

# A target that does not start with a slash could name another host. So could a header that hides
# behind a bare line feed.
_REQUEST_LINE = re.compile(rb"GET (/[^\x00-\x20?]*)(\?[^\x00-\x20]*)? HTTP/1\.1")
_HEADER = re.compile(rb"([^\x00-\x20:]+):([^\0\r\n]*)")
_STATUS = re.compile(rb"HTTP/1\.[01] (\d{3})\b")


class Opening(NamedTuple):
    charger: str
    # For the back office. It holds the charger's credentials.
    request: bytes


def read_opening(head: bytes, back_office_host: str) -> Opening | None:
    """None unless it asks for a WebSocket."""
    first, *lines = head.removesuffix(END_OF_HEAD).split(b"\r\n")
    target = _REQUEST_LINE.fullmatch(first)
    headers = [header for line in lines if (header := _HEADER.fullmatch(line))]
    upgrades = [header[2].strip().lower() for header in headers if header[1].lower() == b"upgrade"]
    if target is None or len(headers) != len(lines) or b"websocket" not in upgrades:
        return None
    kept = (h[0] for h in headers if h[1].lower() not in (b"host", b"sec-websocket-extensions"))
    request = b"\r\n".join([first, f"Host: {back_office_host}".encode(), *kept]) + END_OF_HEAD
    charger = unquote(target[1].rstrip(b"/").rpartition(b"/")[2])
    return Opening(charger[:MAX_ID_LENGTH], request)


def status_of(response_head: bytes) -> int | None:
    status = _STATUS.match(response_head)
    return int(status[1]) if status else None


def refusal(status: HTTPStatus) -> bytes:
    lines = (f"HTTP/1.1 {status.value} {status.phrase}", "Connection: close", "Content-Length: 0")
    return "\r\n".join(lines).encode() + END_OF_HEAD
