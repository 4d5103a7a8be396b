"""Apps in which many objects need the same many others."""

from support import objects as make
from support.operators import instance, operator


def tenants(count, prepare=dict):
    """Each tenant has its own copy of one operator, with rights in every namespace."""
    manifests = make.only(operator("op"), "CustomResourceDefinition")
    for name in (f"t{index}" for index in range(count)):
        rules = [make.rule("op.example.com", "*", "*")]
        manifests += [make.deployment(name, "op", account="op"), *make.grant(name, name, "op", rules)]
        manifests += [prepare(instance("op", f"w{index}", namespace=name)) for index in range(2)]
    return manifests


def one_account(count):
    """Every workload runs as one account, which has as many bindings."""
    manifests = []
    for name in (f"s{index}" for index in range(count)):
        rules = [make.rule("", "configmaps", "get patch")]
        manifests += [make.deployment("ns", name, account="app")]
        manifests += make.grant(name, "ns", "app", rules, namespace="ns")
    return manifests
