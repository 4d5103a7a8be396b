"""The repo server's errors, made fit to show. It quotes whole command lines, and what programs printed."""

import re
from collections.abc import Iterator

from ebbtide.model.censor import Censor
from ebbtide.model.censor.values import Value, is_credential, leaves
from ebbtide.model.objects import Obj, dig, table, tables, text
from ebbtide.sources.programs import complaint
from ebbtide.sources.secret_inputs import censor_for_values
from ebbtide.sources.urls import split_login

_LONGEST = 20_000  # Characters that are searched. Fewer are shown.
_COMMAND = re.compile(r"(?:\S*/)?([\w.-]+(?: [a-z]+)?)")
_SECRET_FIELDS = (
    *("password", "bearerToken", "sshPrivateKey", "tlsClientCertKey", "githubAppPrivateKey"),
    *("gcpServiceAccountKey", "azureServicePrincipalClientSecret"),
)
_REWORDINGS = (
    (r"rpc error: code = \w+ desc = |Manifest generation error \(cached\): ", ""),
    # Argo CD's own words for this tell Ebbtide that Argo CD has discovered a plugin for the app.
    (r'CMP processing failed for application "[^"]*": |plugin sidecar failed\. ', "the plugin failed: "),
    (r"(?:error generating manifests(?: in cmp)?: )+", ""),
    (r"(?<=://)[^/\s]*@", ""),
    # These differ each time, which would make one failure read as many.
    (r"/\S{0,200}[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|<path to cached source>", "..."),
)


def fit_to_show(said: str, request: Obj) -> str:
    said = _without_arguments(said)[:_LONGEST]
    for pattern, replacement in _REWORDINGS:
        said = re.sub(pattern, replacement, said)
    return complaint(said.encode(errors="replace"), _censor(request))


def _without_arguments(said: str) -> str:
    """Of the command that failed, only the first two words stay: Helm's has every parameter."""
    head, failed, tail = said.partition("` failed")
    before, _, command = head.partition("`")
    words = _COMMAND.match(command)
    return f"{before}{words[1] if words else 'a command'} failed{tail}" if failed else said


def _censor(request: Obj) -> Censor:
    helm, plugin = table(request, "source.helm"), table(request, "source.plugin")
    censor = censor_for_values(
        [text(helm, "values").encode(errors="replace"), dig(helm, "valuesObject.raw") or b""],
        [(each["name"], each["value"]) for each in helm.get("parameters", ())],
    )
    for each in (*plugin.get("env", ()), *plugin.get("parameters", ())):
        given = {key: value for key, value in each.items() if key != "name" and value}
        censor.learn_values(leaves(given, each["name"]) if is_credential(each["name"]) else ())
    for secret in (
        table(request, "repository"),
        *tables(request, "chartRepositories"),
        *tables(request, "chartTemplates"),
        *(ref["repository"] for ref in table(request, "refs").values()),
    ):
        censor.learn_values(
            Value("password", each.encode(errors="replace")) for each in _logins(secret) if each
        )
    return censor


def _logins(secret: Obj) -> Iterator[str]:
    """A user with no password is most often a token."""
    yield from (text(secret, key) for key in _SECRET_FIELDS)
    yield "" if text(secret, "password") or text(secret, "sshPrivateKey") else text(secret, "username")
    yield from (split_login(text(secret, key))[2] for key in ("url", "proxy"))
