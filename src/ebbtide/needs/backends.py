"""Whatever the API server calls needs the Service that it calls, and the workload behind that."""

from collections import defaultdict
from collections.abc import Iterator

from ebbtide.model import kinds
from ebbtide.model.need import Need, Strength, Up
from ebbtide.model.objects import Obj, labels_of, table, tables, text
from ebbtide.model.refs import Ref
from ebbtide.model.selectors import has_labels
from ebbtide.needs.index import ObjectIndex

_SERVICE_AT = {kinds.API_SERVICE: "spec.service", kinds.CRD: "spec.conversion.webhook.clientConfig.service"}


def needs(index: ObjectIndex) -> Iterator[Need]:
    for ref, obj in index.of(*kinds.REGISTRATIONS):
        for service, fails_closed in services_called(ref, obj):
            for backend in (service, *behind(index, service)):
                yield Need(ref, backend, "backend", Strength.BACKEND, "is served by", holds=fails_closed)
    # Conversion is a need of the instances: on the CRD it would close a cycle with its own controller.
    for kind, refs in index.by_kind.items():
        crd = index.crd_of(kind)
        for service, _ in services_called(crd, index.objects.get(crd, {})) if crd else ():
            for backend in (service, *behind(index, service)):
                up = Up.EXISTS if backend == service else Up.READY
                for ref in refs:
                    yield Need(ref, backend, "backend", Strength.BACKEND, "is converted by", up, holds=True)
    for service, workloads in index.memoised(_behind).items():
        for workload in workloads:
            yield Need(workload, service, "service", Strength.SERVES, "is reached through")


def services_called(registration: Ref, obj: Obj) -> Iterator[tuple[Ref, bool]]:
    """Each Service that a registration or CRD calls, and whether requests fail when it does not answer."""
    for reference in tables(obj, _SERVICE_AT[registration.kind]) if registration.kind in _SERVICE_AT else ():
        yield service_named(reference), True
    for webhook in tables(obj, "webhooks"):
        for reference in tables(webhook, "clientConfig.service"):
            yield service_named(reference), webhook.get("failurePolicy") != "Ignore"


def service_named(reference: Obj) -> Ref:
    return kinds.SERVICE.ref(text(reference, "namespace"), text(reference, "name"))


def service_of(endpoint_slice: Ref, obj: Obj) -> Ref:
    return kinds.SERVICE.ref(endpoint_slice.namespace, str(labels_of(obj).get("kubernetes.io/service-name")))


def behind(index: ObjectIndex, service: Ref) -> list[Ref]:
    return index.memoised(_behind).get(service, [])


def _behind(index: ObjectIndex) -> dict[Ref, list[Ref]]:
    by_label: dict[tuple[str, str, str], list[Ref]] = defaultdict(list)
    for ref in index.workloads:
        # Charts give their Jobs the labels of the server, but a Job serves nothing.
        if ref.kind not in (kinds.JOB, kinds.CRON_JOB):
            for key, value in labels_of(index.templates[ref]).items():
                by_label[ref.namespace, key, str(value)].append(ref)
    found: dict[Ref, dict[Ref, None]] = defaultdict(dict)
    for ref, obj in index.of(kinds.SERVICE):
        if selector := table(obj, "spec.selector"):
            fewest = min((by_label.get((ref.namespace, k, str(v)), []) for k, v in selector.items()), key=len)
            found[ref] = dict.fromkeys(
                w for w in fewest if has_labels(labels_of(index.templates[w]), selector)
            )
    # Some Pods label themselves at run time, which only their endpoints show.
    for ref, obj in index.of(kinds.ENDPOINT_SLICE):
        service = service_of(ref, obj)
        for target in tables(obj, "endpoints.targetRef"):
            if (
                not found[service]
                and (pod := kinds.POD.ref(ref.namespace, text(target, "name"))) in index.objects
            ):
                found[service][index.top_workload(pod)] = None
    return {service: list(workloads) for service, workloads in found.items()}
