"""The HTTP endpoints: /metrics, /healthz and /readyz."""

import re
import socket
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from scheduler.errors import UsageError


def parse_address(written: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(?:\[(.+)\]|([^:]*)):)?([0-9]{1,5})", written.strip())
    if not found or int(found[3]) > 65535:
        raise UsageError(f'--listen: "{written}" is not an address. Write 9187 for loopback, or 0.0.0.0:9187.')
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def listen(
    address: tuple[str, int], metrics: Collector, probes: Mapping[str, Callable[[], bool]]
) -> ThreadingHTTPServer:
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                code, body = 200, generate_latest(registry)
            elif path in probes:
                code, body = (200, b"ok\n") if probes[path]() else (503, b"not ok\n")
            else:
                code, body = 404, b"Try /metrics, /healthz or /readyz.\n"
            self.send_response(code)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds, and are not worth a line each."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

        def handle_error(self, request: object, client_address: object) -> None:
            """A scraper that hangs up is no fault of ours."""

    try:
        server = Server(address, Handler)
    except OSError as problem:
        raise UsageError(f"--listen: cannot listen on {address[0]}:{address[1]}: {problem.strerror}.") from None
    Thread(target=server.serve_forever, args=(0.2,), daemon=True).start()
    return server
