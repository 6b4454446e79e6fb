"""Stands in for `osrm-routed`, with the table service's reply as its manual gives it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


def table(seconds, metres, snapped_m=None):
    """From the first place to each, itself included."""
    places = [{"name": "", "distance": each} for each in snapped_m or [3.0] * len(seconds)]
    reply = {"durations": [seconds], "distances": [metres], "destinations": places}
    return 200, json.dumps({"code": "Ok", "sources": places[:1], **reply}).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        *service, places = url.path.split("/")
        options = parse_qs(url.query)
        assert service == ["", "table", "v1", "driving"]
        assert (options["sources"], options["annotations"]) == (["0"], ["duration,distance"])
        self.server.origins.append(places.split(";")[0])
        status, body = self.server.answer(places.count(";"))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Osrm(ThreadingHTTPServer):
    """Every drive takes 7 minutes and 4.2 km, until `answer` is replaced."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.origins = f"http://127.0.0.1:{self.server_port}", []
        self.answer = lambda count: table([0] + [420] * count, [0] + [4200] * count)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client that has given up is no fault."""
