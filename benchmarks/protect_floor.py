"""The least that any webhook costs: one that reads nothing of a request but its UID, and says yes."""

import re
import ssl
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from socket import IPPROTO_TCP, TCP_NODELAY
from socketserver import StreamRequestHandler, ThreadingTCPServer

from ebbtide.protect import certificates

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
YES = b'{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{%s,"allowed":true}}'


@contextmanager
def saying_yes():
    """Gives its `clientConfig`, and a list of the UIDs that it has answered."""
    now, context, answered = datetime.now(UTC), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authorities = certificates.renewed([], now)
    certificates.serve_with(context, authorities, "127.0.0.1", now)

    class Connection(StreamRequestHandler):
        def handle(self):
            self.request.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)
            length = 0
            with suppress(OSError):
                for line in self.rfile:
                    if line.startswith(b"Content-Length:"):
                        length = int(line.partition(b":")[2])
                    elif line == b"\r\n":
                        answered.append(uid := re.search(rb'"uid":"[^"]*"', self.rfile.read(length))[0])
                        self.wfile.write(HEAD % len(YES % uid) + YES % uid)

    with ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        server.daemon_threads, server.socket = True, context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"https://127.0.0.1:{server.server_address[1]}"
            yield {"url": url, "caBundle": certificates.bundle(authorities)}, answered
        finally:
            server.shutdown()
