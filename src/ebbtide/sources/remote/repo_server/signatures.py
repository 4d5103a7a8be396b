"""Holding a revision to a project's signatureKeys. The repo server runs gpg, and its caller judges."""

import re
from collections.abc import Iterable
from contextlib import suppress

from ebbtide.model.errors import InputError
from ebbtide.sources.files import refusal
from ebbtide.sources.remote.context import Context
from ebbtide.sources.remote.renderer import Freshness
from ebbtide.sources.remote.repo_server.client import Client
from ebbtide.sources.remote.repo_server.requests import is_git
from ebbtide.sources.remote.spec import Source

# A signer's name cannot forge a line, since gpg escapes line breaks in it.
_REPORT = re.compile(
    r"^gpg: Signature made .+\n"
    r"gpg:\s+using \w+ key (?P<key>[0-9A-F]{16}|[0-9A-F]{40})\n"
    r"(?:gpg:\s+issuer .+\n)*"
    r"gpg: (?P<verdict>.+)",
    re.MULTILINE,
)
_UNSIGNED = "is not signed"
_GOOD = re.compile(r'Good signature from ".+" \[[a-zA-Z]+\]')


async def require(
    client: Client, source: Source, commit: str, context: Context, *, hard: bool = False
) -> None:
    """Raises InputError if the project has keys, and none has signed the commit or the source's tag."""
    if not context.signature_keys:
        return
    if not is_git(source):
        fault = "is not in git, and so has no signature"
    elif not (fault := await _check(client, source.target_revision, commit, context.signature_keys, hard)):
        return
    raise refusal(f"project {context.project} has signatureKeys, and revision {commit} {fault}", client.name)


async def _check(client: Client, name: str, commit: str, keys: Iterable[str], hard: bool) -> str:
    # The repo server's cache may hold an answer from before a key was added.
    for freshness in (Freshness.HARD,) if hard else (Freshness.CACHED, Freshness.HARD):
        answer = await client.inspect(commit, freshness, verify=True)
        if not (fault := _fault(answer.verifyResult, keys)):
            return ""
    # Of a commit that has an annotated tag it checks the tag alone, and only when given the tag's name.
    if fault == _UNSIGNED and name not in ("", "HEAD", commit):
        with suppress(InputError):
            answer = await client.inspect(name, Freshness.HARD, verify=True)
            return _fault(answer.verifyResult, keys) if answer.revision == commit else fault
    return fault


def _fault(report: bytes, keys: Iterable[str]) -> str:
    """Judges what git printed. Empty for a good signature by one of `keys`."""
    if not report.strip():
        return _UNSIGNED
    if not (found := _REPORT.search(report.decode(errors="replace"))):
        return "has a signature that the repo server cannot verify"
    key = _key_id(found["key"])
    if found["verdict"].startswith("Can't check signature"):
        return f"is signed with the key {key}, which the repo server lacks; add it to argocd-gpg-keys-cm"
    if not _GOOD.fullmatch(found["verdict"]):
        return f"has a bad or expired signature by the key {key}"
    return "" if key in map(_key_id, keys) else f"is signed with the key {key}, which is not among them"


def _key_id(written: str) -> str:
    """A key is named by its fingerprint, or by the last 16 digits of that."""
    digits = written.replace(" ", "").upper()
    return digits[-16:] if len(digits) in (16, 40) else ""
