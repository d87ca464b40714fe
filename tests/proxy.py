"""An HTTP proxy on loopback that does things wrong, at the requests that a test names."""

import http.client
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

METADATA = "x-amz-meta-"


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes


# Is given the means to pass its request on. If it returns None, the connection is cut.
Fault = Callable[[Callable[[], Answer]], Answer | None]


def conflict(forward):
    """What S3 may say to a conditional write that has to be tried again."""
    body = b"<Error><Code>ConditionalRequestConflict</Code><Message>Try again.</Message></Error>"
    return Answer(409, {"Content-Length": str(len(body))}, body)


def lost_answer(forward):
    forward()


class Proxy(ThreadingHTTPServer):
    def __init__(self, upstream: str):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = upstream.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spell_metadata_key = str.lower
        self.ignored_header = None
        self._lock = threading.Lock()
        self.arm({})

    def arm(self, faults: dict[int, Fault]):
        """By the request's index in `requests`, which starts again."""
        self.requests = []
        self._faults = faults

    def fault_for(self, method: str, path: str) -> Fault | None:
        with self._lock:
            self.requests.append((method, path))
            return self._faults.get(len(self.requests) - 1)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.fault_for(self.command, self.path)
        answer = fault(self.forward) if fault else self.forward()
        if answer is None:
            self.close_connection = True
            return
        self.send_response_only(answer.status)
        for name, value in answer.headers.items():
            is_metadata = name.lower().startswith(METADATA)
            self.send_header(self.server.spell_metadata_key(name) if is_metadata else name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)

    do_HEAD = do_GET
    do_PUT = do_GET

    def forward(self):
        dropped = ("expect", self.server.ignored_header)
        headers = {name: value for name, value in self.headers.items() if name.lower() not in dropped}
        connection = http.client.HTTPConnection(self.server.upstream)
        connection.request(self.command, self.path, self.body, headers)
        with connection.getresponse() as response:
            kept = {name: value for name, value in response.getheaders() if name.lower() != "connection"}
            answer = Answer(response.status, kept, response.read())
        connection.close()
        return answer

    def log_message(self, *_):
        pass
