"""The Services that a workload calls, going by the addresses in its arguments, environment and ConfigMaps."""

import re
from collections.abc import Iterable, Iterator

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, table, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import config_maps_of, containers_of

_WORD = re.compile(r"[\w.-]+")
_PORT = re.compile(r":\d")
# What comes before a host that has no port: a URL's scheme or user, or a setting that is named for one.
_LEADS_TO_HOST = re.compile(
    r"""(://|@|(addr(ess)?|endpoint|host(name)?|server|service|ur[il])(e?s)?["']?[=: ]+["']?)$""",
    re.IGNORECASE,
)
_LOOK_BACK = 20  # Characters.


def services_called_by(index: ObjectIndex, workload: Ref) -> list[Ref]:
    template = index.templates[workload]
    config = (index.objects.get(ref, {}) for ref in config_maps_of(workload, template))
    settings = [f"{key}={value}" for obj in config for key, value in table(obj, "data").items()]
    named = _services([*_settings(template), *settings], workload.namespace)
    return [ref for ref in dict.fromkeys(named) if ref in index.objects]


def services_named(workload: Ref, template: Obj) -> Iterator[Ref]:
    """The Services that the template's own settings may be addresses of, whether or not they exist."""
    return _services(_settings(template), workload.namespace)


def _settings(template: Obj) -> Iterator[str]:
    for container in containers_of(template):
        yield " ".join((*texts(container, "command"), *texts(container, "args")))
        yield from (f"{text(each, 'name')}={text(each, 'value')}" for each in tables(container, "env"))


def _services(settings: Iterable[str], namespace: str) -> Iterator[Ref]:
    for setting in settings:
        for word in _WORD.finditer(setting):
            before = setting[max(word.start() - _LOOK_BACK, 0) : word.start()]
            if ".svc" in word[0] or _PORT.match(setting, word.end()) or _LEADS_TO_HOST.search(before):
                labels = word[0].lower().partition(".svc")[0].split(".")
                # A host is SERVICE or SERVICE.NAMESPACE, perhaps after the name of one of its Pods.
                for name, *rest in (labels, labels[1:]) if len(labels) > 1 else (labels,):
                    if len(rest) < 2:
                        yield kinds.SERVICE.ref(rest[0] if rest else namespace, name)
