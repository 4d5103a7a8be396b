"""A stand-in for AWS's token service, and for the authenticator of EKS that the API server asks."""

import hashlib
import hmac
import json
import threading
from base64 import urlsafe_b64decode
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

CLUSTER = "prod"

_ASSUMED = """<{action}Response><{action}Result><Credentials>
<AccessKeyId>{key}</AccessKeyId><SecretAccessKey>secret-of-{key}</SecretAccessKey>
<SessionToken>session</SessionToken><Expiration>2100-01-01T00:00:00Z</Expiration>
</Credentials></{action}Result></{action}Response>"""


def keys(name):
    """Static keys. A role's are made in the same way of its name."""
    return {"AWS_ACCESS_KEY_ID": name, "AWS_SECRET_ACCESS_KEY": f"secret-of-{name}"}


@contextmanager
def token_service(host):
    """Gives its URL. Whoever signs for CLUSTER is the administrator `aws:KEY`."""
    with ThreadingHTTPServer((host, 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path.startswith("/review"):
            review = json.loads(body)
            signer = _signer(review.pop("spec")["token"])
            user = {"username": f"aws:{signer}", "groups": ["system:masters"]}
            answer = json.dumps(review | {"status": {"authenticated": bool(signer), "user": user}})
        else:
            form = dict(parse_qsl(body))
            answer = _ASSUMED.format(action=form["Action"], key=form["RoleArn"].rpartition("/")[2])
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if answer.startswith("{") else "text/xml")
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


def _signer(token):
    """The key that signed the address in the token, by Signature Version 4, or None."""
    if not token.startswith("k8s-aws-v1."):
        return None
    url = urlsplit(urlsafe_b64decode(token.partition(".")[2] + "==").decode())
    query = dict(parse_qsl(url.query))
    signature, (key, _, scope) = query.pop("X-Amz-Signature"), query["X-Amz-Credential"].partition("/")
    headers = f"host:{url.netloc}\nx-k8s-aws-id:{CLUSTER}\n"
    request = ["GET", url.path or "/", urlencode(sorted(query.items()), quote_via=quote), headers]
    digest = hashlib.sha256("\n".join([*request, "host;x-k8s-aws-id", hashlib.sha256().hexdigest()]).encode())
    signed = f"AWS4-HMAC-SHA256\n{query['X-Amz-Date']}\n{scope}\n{digest.hexdigest()}"
    secret = f"AWS4secret-of-{key}".encode()
    for part in (*scope.split("/"), signed):
        secret = hmac.digest(secret, part.encode(), "sha256")
    return key if secret.hex() == signature else None
