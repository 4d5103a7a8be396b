"""Files that stand where manifests should, and cannot be read as they are: pointers and ciphertext."""

import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.model.kinds import SECRET
from ebbtide.model.objects import Obj, kind_of, table, text
from ebbtide.sources import limits
from ebbtide.sources.trees import Tree, entries, real

_HEAD = 1024  # Bytes. Each of these formats says what it is at its very start.


def _encrypted(tool: str, remedy: str = "decrypt it first") -> str:
    return f"this is encrypted with {tool}; {remedy}"


_LFS = "this is a Git LFS pointer, not the file itself; run git lfs pull, or keep it out of LFS"
_GIT_CRYPT = _encrypted("git-crypt", "unlock the repository first")
_SOPS = _encrypted("SOPS")
_SIGNATURES = [
    (re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:%s)" % signature), cause)
    for signature, cause in (
        (rb"version https://(git-lfs|hawser)\.github\.com/spec/", _LFS),
        (rb"/annex/objects/", "this is a git-annex pointer, not the file itself; run git annex get"),
        (rb"\0GITCRYPT\0", _GIT_CRYPT),
        (rb"age-encryption\.org/v|-----BEGIN AGE ENCRYPTED FILE-----", _encrypted("age")),
        (rb"\$ANSIBLE_VAULT;", _encrypted("ansible-vault")),
        (rb"-----BEGIN PGP MESSAGE-----", _encrypted("PGP")),
        # A session key packet of RFC 9580, for a public key or a passphrase: tag, length and version.
        (rb"(?s:(\x84.|\x85..|\xc1..?)[\x03\x06]|[\x8c\xc3].[\x04-\x06][\x01-\x26])", _encrypted("PGP")),
        (rb"Salted__|U2FsdGVkX1", _encrypted("OpenSSL or transcrypt")),
        (rb"# STRONGBOX ENCRYPTED RESOURCE", _encrypted("Strongbox")),
    )
]
_SOPS_VALUE = re.compile(r"ENC\[AES256_GCM,data:[^,]*,iv:[^,]+,tag:[^,]+,type:\w+\]")
_PATH = re.compile(r"/[^\s'\":]+")


def cause(data: bytes) -> str:
    """What these bytes are, if they are a pointer or ciphertext, and otherwise the empty string."""
    head = data[:_HEAD]
    return next((said for signature, said in _SIGNATURES if signature.match(head)), "")


def require_plain(data: bytes, file: str) -> bytes:
    if said := cause(data):
        raise InputError([Problem(said, Origin(file))])
    return data


def cause_in(obj: Obj) -> str:
    """As `cause`, for an object that is well formed and holds ciphertext in place of its values."""
    if "sops" not in obj and obj.get("kind") != SECRET.name:
        return ""
    kind = kind_of(obj)
    # A SopsSecret and its like are meant to be applied as they are: their operator decrypts them.
    if text(obj, "sops.mac") and "sops" not in f"{kind.group} {kind.name}".lower():
        return _SOPS if any("ENC[AES256_GCM," in str(obj[key]) for key in obj if key != "sops") else ""
    # A chart's values file or a Kustomize generator's file may have been left encrypted.
    for key, value in _secret_entries(obj) if kind == SECRET else ():
        if value.startswith("\0GITCRYPT\0"):
            return f"the value of key {key!r} comes from a file that is encrypted with git-crypt; unlock it"
        if _SOPS_VALUE.fullmatch(value):
            return f"the value of key {key!r} is still encrypted with SOPS; decrypt its file first"
    return ""


def _secret_entries(secret: Obj) -> Iterator[tuple[str, str]]:
    yield from ((key, value) for key, value in table(secret, "stringData").items() if isinstance(value, str))
    for key, value in table(secret, "data").items():
        if isinstance(value, str) and value.startswith(("AEdJVENSWVBU", "RU5DW0FF")):  # \0GITCRYPT and ENC[AE
            with suppress(ValueError):
                yield key, b64decode(value).decode("latin-1")


def explained(error: InputError, folder: Path, tree: Tree | None = None) -> InputError:
    """A renderer's failure, or in its place the pointers and encrypted files that it stumbled on.

    No file outside a `tree` is opened, since the message may be of a repository's own making.
    """
    message = str(error).replace(f"{tree.name}//", f"{tree.root}/") if tree else str(error)
    suspects = [Path(path) for path in _PATH.findall(message)[:100]]
    with suppress(OSError):
        suspects += [
            Path(entry.path)
            for entry in islice(entries(folder), limits.MAX_TREE_FILES)
            if entry.name in message or entry.name in ("Chart.yaml", "kustomization.yaml")
        ]
    problems = {}
    for path in suspects:
        with suppress(OSError, ValueError):
            if real(path).is_relative_to(tree.root if tree else "/") and path.is_file():
                with path.open("rb") as file:
                    if said := cause(file.read(_HEAD)):
                        problems[real(path)] = Problem(said, Origin(str(path)))
    return InputError(problems.values()) if problems else error
