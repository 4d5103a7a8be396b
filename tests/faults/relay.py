"""A proxy that costs little, since a soak passes a million requests through it."""

import socket
import threading
from collections import defaultdict, deque
from contextlib import contextmanager, suppress
from http.client import HTTPSConnection
from select import select

from ebbtide.sandbox.credentials import write_kubeconfig
from support.servers import Proxy, _Handler, _Server, is_watch

_SPARE = defaultdict(deque)  # Connections, by the token that tells one sandbox from another.


class Relay(Proxy):
    """To save handshakes it keeps its connections to the API server, and has no TLS unless it is `secure`."""

    secure = False

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self._authority, self._watches = sandbox._plane.authority, []

    @contextmanager
    def serving(self, folder):
        try:
            with super().serving(folder) if self.secure else self._serving_plainly(folder) as kubeconfig:
                yield kubeconfig
        finally:
            for watch in self._watches:
                with suppress(OSError):  # This wakes the thread that is following it.
                    socket.socket.shutdown(watch, socket.SHUT_RDWR)

    @contextmanager
    def _serving_plainly(self, folder):
        with _Server(("127.0.0.1", 0), _Handler) as server:
            server.respond = self.respond
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                url = f"http://127.0.0.1:{server.server_port}"
                yield write_kubeconfig(folder / "kubeconfig", url, self._authority, "")
            finally:
                server.shutdown()

    def forward(self, handler, body):
        upstream = self._connection()
        headers = {key: value for key, value in handler.headers.items() if key.lower() != "accept-encoding"}
        headers["Authorization"] = f"Bearer {self.token}"
        upstream.request(handler.command, handler.path, body or None, headers)
        if is_watch(handler):
            self._watches.append(upstream.sock)
            handler.closing.callback(upstream.close)
            return upstream.getresponse()
        response = upstream.getresponse()
        content = response.read()
        response.read = lambda: content
        _SPARE[self.token].append(upstream)
        return response

    def relay(self, handler, response):
        with suppress(KeyError):  # It looks for a connection of its own to close, when a watch is cut short.
            super().relay(handler, response)

    def _connection(self):
        with suppress(IndexError):
            while True:
                spare = _SPARE[self.token].pop()
                if spare.sock and not select([spare.sock], [], [], 0)[0]:  # Else the server has hung up.
                    return spare
                spare.close()
        return HTTPSConnection(self._address, context=self._tls)
