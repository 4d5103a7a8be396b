"""Settings that Argo CD's controllers are given as flags or variables, where Ebbtide does not look. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.argo import parameters as keys
from ebbtide.argo.parameters import PARAMETERS, Parameters
from ebbtide.argo.values import listed, switch
from ebbtide.model.objects import Obj, ref_of, tables, text, texts

_SETS = "ARGOCD_APPLICATIONSET_CONTROLLER_"
_FLAG = re.compile(r"--([a-z][a-z0-9-]*)(?:[= ](?!--)(\S*))?")


class _Guard(NamedTuple):
    """A setting that forbids something or decides what is served, under each of its three names."""

    flag: str
    variable: str
    key: str
    default: str = ""


_GUARDS = (
    _Guard("application-namespaces", "ARGOCD_APPLICATION_NAMESPACES", keys.APPLICATION_NAMESPACES),
    _Guard("sync-timeout", "ARGOCD_APPLICATION_CONTROLLER_SYNC_TIMEOUT", keys.SYNC_TIMEOUT, "0"),
    _Guard("applicationset-namespaces", f"{_SETS}NAMESPACES", keys.SET_NAMESPACES),
    _Guard("policy", f"{_SETS}POLICY", "applicationsetcontroller.policy"),
    _Guard(
        "enable-policy-override",
        f"{_SETS}ENABLE_POLICY_OVERRIDE",
        "applicationsetcontroller.enable.policy.override",
        "false",
    ),
    _Guard("dry-run", f"{_SETS}DRY_RUN", "applicationsetcontroller.dryrun", "false"),
    _Guard(
        "preserved-annotations",
        f"{_SETS}GLOBAL_PRESERVED_ANNOTATIONS",
        "applicationsetcontroller.global.preserved.annotations",
    ),
    _Guard(
        "preserved-labels",
        f"{_SETS}GLOBAL_PRESERVED_LABELS",
        "applicationsetcontroller.global.preserved.labels",
    ),
    _Guard("enable-scm-providers", f"{_SETS}ENABLE_SCM_PROVIDERS", keys.SCM_ENABLED, "true"),
    _Guard("allowed-scm-providers", f"{_SETS}ALLOWED_SCM_PROVIDERS", keys.SCM_ALLOWED),
    _Guard("token-ref-strict-mode", f"{_SETS}TOKENREF_STRICT_MODE", keys.STRICT_TOKENS, "false"),
    _Guard(
        "enable-new-git-file-globbing", f"{_SETS}ENABLE_NEW_GIT_FILE_GLOBBING", keys.NEW_GLOBBING, "false"
    ),
)
_NAMED = {name: guard for guard in _GUARDS for name in (guard.variable, f"--{guard.flag}")}


def obstacles(workload: Obj, parameters: Parameters) -> Iterator[str]:
    """The guards that would be lost. Of a flag and a variable, the flag counts."""
    given = {_NAMED[name]: (name, value) for name, value in _settings(workload) if name in _NAMED}
    for guard, (name, value) in given.items():
        if _meaning(value or guard.default) != _meaning(parameters.text(guard.key) or guard.default):
            yield (
                f"{ref_of(workload)} is given {name}, which Ebbtide would not see; "
                f"set {guard.key} to {value!r} in {PARAMETERS}"
            )


def ignored(workload: Obj) -> Iterator[str]:
    """Only names are given, since a value may be a password."""
    if names := list(dict.fromkeys(name for name, _ in _settings(workload) if name not in _NAMED)):
        yield f"{ref_of(workload)}: {', '.join(names)}"


def _settings(workload: Obj) -> Iterator[tuple[str, str]]:
    """A variable with no value of its own is left out: it stands for a key of one of the ConfigMaps."""
    for container in tables(workload, "spec.template.spec.containers"):
        for variable in tables(container, "env"):
            if text(variable, "name").startswith("ARGOCD_") and "value" in variable:
                yield variable["name"], text(variable, "value")
        words = " ".join([*texts(container, "command"), *texts(container, "args")])
        values = defaultdict(list)  # A flag that takes a list may be repeated.
        for flag in _FLAG.finditer(words):
            values[f"--{flag[1]}"].append("true" if flag[2] is None else flag[2].strip("'\""))
        yield from ((name, ",".join(given)) for name, given in values.items())


def _meaning(value: str) -> object:
    return set(listed(value)) if switch(value) is None else switch(value)
