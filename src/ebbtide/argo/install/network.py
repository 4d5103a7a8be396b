"""Letting the controller through the NetworkPolicies that guard Argo CD's Redis and repo server."""

from collections.abc import Iterable

from ebbtide.argo.install.objects import NAME
from ebbtide.model.objects import Obj, table, tables, text, texts

_GUARDED = ("redis", "repo-server")
_REPLACED = "application-controller"


def admissions(policies: Iterable[Obj]) -> list[Obj]:
    """A twin of each policy that admits Argo CD's application controller to those two, admitting Ebbtide's.

    A Pod that no policy selects is open to all, so a twin by itself would shut Argo CD's own parts out. That
    is why one is made only beside the original, and is owned by it.
    """
    found = []
    for policy in policies:
        selector = table(policy, "spec.podSelector")
        rules = [
            rule
            for rule in tables(policy, "spec.ingress")
            if any(_mentions(table(peer, "podSelector"), _REPLACED) for peer in tables(rule, "from"))
        ]
        if rules and _mentions(selector, *_GUARDED) and "Ingress" in texts(policy, "spec.policyTypes"):
            found.append(_twin(policy, selector, rules))
    return found


def _mentions(selector: Obj, *words: str) -> bool:
    """Argo CD's chart and operator put a release's name in front of the values."""
    listed = (each for each in tables(selector, "matchExpressions") if each.get("operator") == "In")
    values = [
        *table(selector, "matchLabels").values(),
        *(v for each in listed for v in texts(each, "values")),
    ]
    return any(word in value for value in values for word in words)


def _twin(policy: Obj, selector: Obj, rules: list[Obj]) -> Obj:
    header, name = (
        {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy"},
        text(policy, "metadata.name"),
    )
    peers = [{"podSelector": {"matchLabels": {"app.kubernetes.io/name": NAME}}}]
    return header | {
        "metadata": {
            "name": f"ebbtide-{name}",
            "namespace": text(policy, "metadata.namespace"),
            "labels": {"app.kubernetes.io/part-of": "ebbtide"},
            "ownerReferences": [header | {"name": name, "uid": text(policy, "metadata.uid")}],
        },
        "spec": {
            "podSelector": selector,
            "policyTypes": ["Ingress"],
            "ingress": [rule | {"from": peers} for rule in rules],
        },
    }
