"""The Services that a workload calls, going by the addresses in its arguments, environment and ConfigMaps."""

import re
from collections.abc import Iterable, Iterator

from ebbtide.model import kinds
from ebbtide.model.objects import Obj, table, tables, text, texts
from ebbtide.model.refs import Ref
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.pods import config_maps_of, containers_of

# A host follows a URL's scheme or user or a setting that is named for one, or has a port or `.svc` after it.
_HOST = re.compile(
    r"""(?: :// | @ | (?:addr|address|endpoint|host|hostname|nslookup|server|service|ur[il]|-h) (?:e?s)?
                      ["']? [=:\ ]++ ["']? )
        ([\w.-]++) (?!://)
    | (?<![\w.-]) ( [\w.-]++(?=[:\ ]\d) | [\w.-]+?(?=\.svc\b) )""",
    re.VERBOSE,
)
# A setting that is named for where a program only reports to. It goes on working without that.
_TELEMETRY = re.compile(
    r"""(?<![^\s{,]) ["']?
    (?= [\w.-]{0,80}? (?<![a-z]) (?:jaeger|otel|otlp|sentry.?dsn|statsd|telemetry|traces|tracing|zipkin) )
    (?: -[\w.-]++[=\ ] | [\w.-]++ ["']? [=:] ) \ *+ ["']? (?![-\d]) [^\s,"']++""",
    re.IGNORECASE | re.VERBOSE,
)


def services_called_by(index: ObjectIndex, workload: Ref) -> list[Ref]:
    template = index.templates[workload]
    named = [*services_named(workload, template)]
    for config in config_maps_of(workload, template):
        named += services_in(config, index.objects.get(config, {}))
    return [ref for ref in dict.fromkeys(named) if ref in index.objects]


def services_named(workload: Ref, template: Obj) -> Iterator[Ref]:
    """The Services that the template's own settings may be addresses of, whether or not they exist."""
    return _services(_settings(template), workload.namespace)


def services_in(config_map: Ref, obj: Obj) -> Iterator[Ref]:
    """Likewise, for the settings in a ConfigMap."""
    return _services((f"{key}={value}" for key, value in table(obj, "data").items()), config_map.namespace)


def hosts_in(settings: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(one or other for one, other in _HOST.findall("\n".join(settings).lower())))


def _settings(template: Obj) -> Iterator[str]:
    for container in containers_of(template):
        yield " ".join((*texts(container, "command"), *texts(container, "args")))
        yield from (f"{text(each, 'name')}={text(each, 'value')}" for each in tables(container, "env"))


def _services(settings: Iterable[str], namespace: str) -> Iterator[Ref]:
    for host in hosts_in(_TELEMETRY.sub("", each) for each in settings):
        labels = host.partition(".svc")[0].split(".")
        # A host is SERVICE or SERVICE.NAMESPACE, perhaps after the name of one of its Pods.
        for name, *rest in (labels, labels[1:]) if len(labels) > 1 else (labels,):
            if len(rest) < 2:
                yield kinds.SERVICE.ref(rest[0] if rest else namespace, name)
