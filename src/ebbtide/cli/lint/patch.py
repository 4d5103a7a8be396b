"""Waves for rendered objects, as Kustomize transformers.

Unlike `patches`, a transformer runs after its kustomization's prefixes and namespace, so it sees the names
that lint saw. Only a generator's hash comes later still.
"""

import re
from collections.abc import Mapping

import yaml

from ebbtide.explain.lint.bundles import Member
from ebbtide.explain.lint.checks.pruning import HASH_SUFFIX
from ebbtide.model import kinds
from ebbtide.model.annotations import WAVE
from ebbtide.model.objects import text

_HEADER = """\
# Sync waves from ebbtide lint. Save this beside a kustomization, and name it there under `transformers`.
# For a chart, that kustomization takes Helm's output; or put the same annotations in the templates.
"""


def render(waves: Mapping[Member, int]) -> str:
    patches = [_transformer(number, *each) for number, each in enumerate(waves.items(), 1)]
    return _HEADER + "---\n".join(patches) if patches else ""


def _transformer(number: int, member: Member, wave: int) -> str:
    kind, name = member.ref.kind, member.ref.name
    stem = HASH_SUFFIX.sub("", name) if kind in kinds.CONFIG else name
    pattern = _exactly(stem) + (f"({name.removeprefix(stem)})?" if stem != name else "")
    target = {"group": _exactly(kind.group) or "^$", "kind": kind.name, "name": pattern}
    if namespace := text(member.body, "metadata.namespace"):
        target["namespace"] = namespace
    metadata = {"name": name, "annotations": {WAVE: str(wave)}}
    patch = {"apiVersion": member.body["apiVersion"], "kind": kind.name, "metadata": metadata}
    transformer = {
        "apiVersion": "builtin",
        "kind": "PatchTransformer",
        "metadata": {"name": f"sync-wave-{number}"},
        "target": target,
    }
    lines = yaml.safe_dump(patch, sort_keys=False).splitlines(keepends=True)
    where = f"{member.origin}" + (f", in {member.bundle.owner}" if member.bundle.owner else "")
    comment = f"# For {ascii(where)[1:-1]}\n"
    return comment + yaml.safe_dump(transformer, sort_keys=False) + "patch: |\n  " + "  ".join(lines)


def _exactly(name: str) -> str:
    """A target's fields are regular expressions."""
    return re.sub(r"[^\w:-]", lambda found: re.escape(found[0]), name)
