"""From a GitHub App's private key to a token of one of its installations."""

from base64 import urlsafe_b64encode
from dataclasses import dataclass, replace
from http import HTTPStatus

import msgspec

from ebbtide.argo.sets.generators import apis
from ebbtide.argo.sets.generators.base import Job
from ebbtide.argo.values import secret_fields
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError
from ebbtide.sources.remote.sharing import in_thread
from ebbtide.sources.remote.web import same_origin
from ebbtide.sources.urls import host_of

_TOKEN_SECONDS = 1800  # A token lasts an hour, and a long scan must end within that.


@dataclass(frozen=True, slots=True, repr=False)
class App:
    secret: str
    id: str
    installation: str  # Empty if it is to be looked up.
    private_key: str
    base_url: str
    repositories: str  # The Secret's `url`.

    def belongs_to(self, api: str) -> bool:
        """Whoever is sent the App's signature can act as the App, so its Secret says where that may go."""
        if self.base_url:
            return same_origin(api, self.base_url)
        home = host_of(self.repositories)
        return not home or host_of(api) in (home, f"api.{home}")


class _Installation(msgspec.Struct):
    id: int


class _Token(msgspec.Struct):
    token: str


async def read(name: str, job: Job) -> App:
    """As in Argo CD, the Secret is in the controller's namespace, wherever the set is."""
    if job.is_tenant:
        raise EbbtideError("appSecretName serves only the sets of the controller's namespace; use a tokenRef")
    if (secret := await job.surroundings.read(kinds.SECRET.ref(job.namespace, name))) is None:
        raise EbbtideError(f"there is no Secret {name} to take the GitHub App from")
    fields = {key: value.strip() for key, value in secret_fields(secret).items()}
    keys = ("ID", "InstallationID", "PrivateKey", "EnterpriseBaseUrl")
    app, installation, key, base_url = (fields.get(f"githubApp{each}", "") for each in keys)
    if not (app.isdecimal() and key):
        raise EbbtideError(f"the Secret {name} needs a number as githubAppID, and a githubAppPrivateKey")
    if installation and not installation.isdecimal():
        raise EbbtideError(f"githubAppInstallationID in the Secret {name} must be a number")
    return App(name, app, installation.lstrip("0"), key, base_url, fields.get("url", ""))


async def installation_token(app: App, api: str, owner: str, job: Job) -> str:
    """`owner` is the path of the organization or repository whose installation is meant."""
    answers = job.surroundings.answers

    async def request() -> str:
        access = apis.access_to(job, api, await in_thread(_signed, app, int(answers.clock())))
        if not (installation := app.installation):
            reply = await apis.ask(access, f"{api}/{owner}/installation", apis.HEADERS)
            installation = str(apis.decoded(access, reply, _Installation).id)
        url = f"{api}/app/installations/{installation}/access_tokens"
        reply = await apis.ask(access, url, apis.HEADERS | {"Content-Type": "application/json"}, b"{}")
        if reply.status == HTTPStatus.CREATED:
            reply = replace(reply, status=HTTPStatus.OK)
        return apis.checked_token(apis.decoded(access, reply, _Token).token, "GitHub's answer")

    return str(await answers.known.get((app, api, app.installation or owner), api, _TOKEN_SECONDS, request))


def _signed(app: App, now: int) -> str:
    """A JSON Web Token. GitHub takes one of at most ten minutes, and advises backdating it by one."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    def encoded(part: bytes) -> bytes:
        return urlsafe_b64encode(part).rstrip(b"=")

    try:
        key = serialization.load_pem_private_key(app.private_key.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        raise EbbtideError(f"githubAppPrivateKey in the Secret {app.secret} is not an RSA key in PEM")
    parts = ({"alg": "RS256", "typ": "JWT"}, {"iat": now - 60, "exp": now + 300, "iss": app.id})
    body = b".".join(encoded(msgspec.json.encode(part)) for part in parts)
    return (body + b"." + encoded(key.sign(body, padding.PKCS1v15(), hashes.SHA256()))).decode()
