"""One address in front of several listeners, routed as a Service is: a connection stays where it began."""

import socket
import threading
from contextlib import suppress
from itertools import count
from select import select
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Balancer(ThreadingTCPServer):
    """New connections go to each of `endpoints`, which are URLs, in turn."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.url = f"https://127.0.0.1:{self.server_address[1]}"
        self.endpoints, self.turns = [], count()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    def handle(self):
        if not (endpoints := self.server.endpoints):
            return
        chosen = urlsplit(endpoints[next(self.server.turns) % len(endpoints)])
        with suppress(OSError), socket.create_connection((chosen.hostname, chosen.port)) as upstream:
            other = {self.request: upstream, upstream: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (source := select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)
