"""How one repository is reached: its address, its credentials, and whom to trust."""

import re
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote

from ebbtide.model.errors import InputError
from ebbtide.sources.files import refusal
from ebbtide.sources.remote.context import Context
from ebbtide.sources.urls import host_of, scheme_of, shown, split_login

GIT = ("https", "http", "ssh", "git")
WEB = ("https", "http")
OCI = ("oci",)

_UNSUPPORTED = {
    "githubAppPrivateKey": "GitHub App credentials are",
    "gcpServiceAccountKey": "Google Cloud credentials are",
    "useAzureWorkloadIdentity": "Azure workload identity is",
    "azureServicePrincipalClientSecret": "Azure service principals are",
    "enableLfs": "Git LFS is",
}


@dataclass(frozen=True, slots=True, repr=False)
class Access:
    """Every cache is keyed by the whole of this, so what one login fetched is never served to another."""

    url: str
    username: str = ""
    password: str = ""
    bearer_token: str = ""
    ssh_key: str = ""
    known_hosts: str = ""
    client_certificate: str = ""
    client_key: str = ""
    authorities: str = ""
    insecure: bool = False
    plain_http: bool = False
    force_basic: bool = False
    proxy: str = ""
    no_proxy: str = ""
    name: str = field(default="", compare=False)

    @classmethod
    def of(cls, url: str, context: Context, schemes: tuple[str, ...], *, allow_local: bool) -> "Access":
        """Raises InputError for an address or a Secret that cannot be used."""
        check_address(url, schemes, allow_local=allow_local)
        # A registry's Secret may be written with or without the scheme.
        secret = context.credentials(url) or (schemes == OCI and context.credentials(url[len("oci://") :]))
        fields = {key: value.strip() for key, value in (secret or {}).items()}

        def flag(key: str) -> bool:
            return fields.get(key, "").lower() in ("true", "t", "1")

        for key, what in _UNSUPPORTED.items():
            if fields.get(key, "").lower() not in ("", "false", "f", "0"):
                raise refusal(
                    f"{what} not supported without --repo-server; pass that, or remove {key} from its Secret",
                    shown(url),
                )
        for key in ("username", "password", "bearerToken", "proxy", "noProxy"):
            if not fields.get(key, "").isprintable():
                raise refusal(f"{key} in the repository's Secret holds a control character", shown(url))
        bare, username, password = split_login(url)
        ssh = scheme_of(url) == "ssh"
        return cls(
            bare,
            fields.get("username") or username,
            fields.get("password") or password,
            fields.get("bearerToken", ""),
            fields.get("sshPrivateKey", ""),
            context.known_hosts if ssh else "",
            fields.get("tlsClientCertData", ""),
            fields.get("tlsClientCertKey", ""),
            "" if ssh else context.tls_certificates.get(host_of(url), ""),
            flag("insecure") or flag("insecureIgnoreHostKey"),
            flag("insecureOCIForceHttp"),
            flag("forceHttpBasicAuth"),
            fields.get("proxy", ""),
            fields.get("noProxy", ""),
            shown(url),
        )

    @property
    def authorization(self) -> str:
        """The HTTP header's value, if there is a login."""
        if self.bearer_token:
            return f"Bearer {self.bearer_token}"
        login = f"{self.username}:{self.password}"
        return f"Basic {b64encode(login.encode()).decode()}" if login != ":" else ""

    def failure(self, message: str) -> InputError:
        """A server may repeat what it was sent. A user with no password is most often a token."""
        token = "" if scheme_of(self.url) == "ssh" else self.username
        secrets = (self.authorization.partition(" ")[2], self.password or token, split_login(self.proxy)[2])
        for secret in filter(None, secrets):
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "(not shown)", message)
        return refusal(re.sub(r"(?<=://)[^/\s]*@", "", message), self.name)


def check_address(url: str, schemes: tuple[str, ...], *, allow_local: bool) -> None:
    scheme, plain = scheme_of(url), unquote(url)
    if not url or not plain.isprintable():
        raise refusal("this is not an address", repr(shown(url)))
    if scheme == "file" or (not scheme and url.startswith(("/", "."))):
        if not allow_local:
            raise refusal("local addresses are turned off", shown(url))
        if "git" in schemes or "file" in schemes:
            return
    if scheme not in schemes or not re.match(r"[\w:]", host_of(url)) or "://-" in url:
        expected = ", ".join(f"{each}://" for each in schemes)
        raise refusal(f"expected an address with a host after one of: {expected}", shown(url))
    # A server would resolve the dots, and so serve a repository other than the one that was permitted.
    if ".." in re.split(r"[/:\\]", plain.partition("?")[0]):
        raise refusal("an address cannot hold /../", shown(url))
    if scheme != "ssh" and re.match(r"[^/]*//[^/@\[]*:(?!\d*(/|$))[^@]*/.*@", url):
        raise refusal("write a / in a password as %2F", shown(url))
