"""Loopback HTTPS servers that a test puts beside the real control plane."""

import http.client
import json
import socket
import ssl
import threading
from base64 import b64decode, b64encode
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ebbtide.sandbox.control_plane import QUICK_CURVE
from ebbtide.sandbox.credentials import write_certificate, write_kubeconfig


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Either side may hang up.
        with suppress(OSError, http.client.HTTPException), ExitStack() as self.closing:
            super().handle()

    def dispatch(self):
        self.server.respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = dispatch

    def reply(self, code, content, content_type="application/json", headers=None):
        self.send_response(code)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def _serving(folder, respond, address="127.0.0.1", port=0, *, issue=write_certificate):
    """Gives the server's URL and its certificate's path."""
    certificate, key = issue(folder / "server", address)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with _Server((address, port), _Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.respond = respond
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"https://{address}:{server.server_port}", certificate
        finally:
            server.shutdown()


def write_leaf_certificate(stem, address):
    """As `write_certificate`, but signed by an authority that is then thrown away."""
    path, key = write_certificate(stem, address)
    own = x509.load_pem_x509_certificate(path.read_bytes())
    issuer = x509.Name.from_rfc4514_string("CN=forgotten")
    times = (own.not_valid_before_utc, own.not_valid_after_utc)
    builder = x509.CertificateBuilder(issuer, own.subject, own.public_key(), 1, *times, list(own.extensions))
    signed = builder.sign(ec.generate_private_key(ec.SECP256R1()), hashes.SHA256())
    path.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    return path, key


@contextmanager
def admission(kube, folder, namespace, rule, review):
    """A mutating webhook on one Namespace. `review(request)` gives a JSON patch, or a refusal as text."""

    def respond(handler, body):
        asked = json.loads(body)
        request = asked.pop("request")
        verdict = review(request)
        answer = {"uid": request["uid"], "allowed": not isinstance(verdict, str)}
        if isinstance(verdict, str):
            answer["status"] = {"code": 403, "message": verdict}
        elif verdict:
            answer |= {"patchType": "JSONPatch", "patch": b64encode(json.dumps(verdict).encode()).decode()}
        handler.reply(200, json.dumps(asked | {"response": answer}).encode())

    with _serving(folder, respond) as (url, certificate):
        webhook = {
            "name": "review.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": b64encode(certificate.read_bytes()).decode()},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], **rule}],
        }
        configuration = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": namespace},
            "webhooks": [webhook],
        }
        kube.apply(configuration)
        try:
            yield
        finally:
            kube.delete(configuration)


@contextmanager
def aggregated_api(folder, service, group, verbs=("get",)):
    """An API with one kind that cannot be stored, on a live Service's address."""
    kind = {"name": "readings", "singularName": "", "kind": "Reading", "namespaced": False, "verbs": verbs}
    listing = {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": f"{group}/v1"}

    def respond(handler, _):
        known = urlsplit(handler.path).path == f"/apis/{group}/v1"
        handler.reply(200 if known else 404, json.dumps(listing | {"resources": [kind]}).encode())

    with _serving(folder, respond, service["spec"]["clusterIP"], service["spec"]["ports"][0]["port"]):
        yield


class Proxy:
    """Passes requests on to the sandbox. To meddle, override `respond` or `events`."""

    def __init__(self, sandbox):
        config = json.loads(sandbox.kubeconfig.read_text())
        authority = b64decode(config["clusters"][0]["cluster"]["certificate-authority-data"]).decode()
        self.token = config["users"][0]["user"]["token"]
        self._address = urlsplit(sandbox.server).netloc
        self._tls = ssl.create_default_context(cadata=authority)
        self._tls.set_ecdh_curve(QUICK_CURVE)
        self._upstreams = {}

    @contextmanager
    def serving(self, folder):
        """Gives the path of a kubeconfig that leads here."""
        try:
            with _serving(folder, self.respond) as (url, certificate):
                yield write_kubeconfig(folder / "kubeconfig", url, certificate, self.token)
        finally:
            for upstream in list(self._upstreams.values()):
                with suppress(OSError, AttributeError):  # This wakes a thread that is following a watch.
                    socket.socket.shutdown(upstream.sock, socket.SHUT_RDWR)

    def respond(self, handler, body):
        self.relay(handler, self.forward(handler, body))

    def events(self, handler, lines):
        """What the client gets of a watch."""
        return lines

    def forward(self, handler, body):
        """The API server's response. Each connection of the client's has one of its own."""
        if handler not in self._upstreams:
            self._upstreams[handler] = http.client.HTTPSConnection(self._address, context=self._tls)
            handler.closing.callback(lambda: self._upstreams.pop(handler).close())
        headers = {key: value for key, value in handler.headers.items() if key.lower() != "accept-encoding"}
        self._upstreams[handler].request(handler.command, handler.path, body or None, headers)
        return self._upstreams[handler].getresponse()

    def relay(self, handler, response):
        content_type = response.getheader("Content-Type", "")
        if response.status != 200 or not is_watch(handler):
            passed = {key: value for key, value in response.getheaders() if key == "Retry-After"}
            handler.reply(response.status, response.read(), content_type, passed)
            return
        handler.send_response(200)
        handler.send_header("Content-Type", content_type)
        handler.send_header("Transfer-Encoding", "chunked")
        handler.end_headers()
        for line in self.events(handler, response):
            handler.wfile.write(b"%x\r\n%s\r\n" % (len(line), line))
        handler.wfile.write(b"0\r\n\r\n")
        if not response.isclosed():
            self._upstreams[handler].close()


def is_watch(handler):
    return "watch" in parse_qs(urlsplit(handler.path).query)


def lossy_watches(sandbox, folder, withhold):
    """A kubeconfig for a proxy to the sandbox, which drops the watch events that `withhold` picks."""

    class Lossy(Proxy):
        def events(self, handler, lines):
            return (line for line in lines if not withhold(json.loads(line)))

    return Lossy(sandbox).serving(folder)
