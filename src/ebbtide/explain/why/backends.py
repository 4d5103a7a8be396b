"""What the API server calls and cannot reach: webhooks, conversion webhooks and APIServices."""

from collections.abc import Iterator
from dataclasses import replace

from ebbtide.explain.why import workloads
from ebbtide.explain.why.answer import Cause, Certainty, Finding, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import give_up, kubectl, mend
from ebbtide.health.status import condition, explain, is_true
from ebbtide.model import kinds
from ebbtide.model.objects import dig, every, labels_of, table, tables, text
from ebbtide.model.refs import Kind, Ref
from ebbtide.needs.admission import Admission
from ebbtide.needs.backends import behind, service_named, services_called


def refusing(case: Case, ref: Ref, operation: str) -> Iterator[Finding]:
    """The webhooks that this request must pass, and cannot."""
    case.read(*kinds.WEBHOOKS, whole=True)
    if not any(map(case.of, kinds.WEBHOOKS)):
        return
    if ref.namespace:
        case.get(kinds.NAMESPACE.ref("", ref.namespace))  # These labels decide which webhooks apply.
    called = dict.fromkeys(case.index.memoised(Admission).intercepting(ref, operation, case.objects[ref]))
    if broken := merged(filter(None, (webhook(case, *pair) for pair in called))):
        says = (
            "a webhook refuses its deletion" if operation == "DELETE" else "a webhook refuses changes to it"
        )
        yield Finding((ref,), Cause.WEBHOOK, says, broken)


@once
def webhook(case: Case, configuration: Ref, service: Ref) -> Finding | None:
    if not (reasons := backend(case, service)):
        return None
    remove = give_up(
        f"If the webhook has gone for good, delete {configuration}",
        kubectl("delete", configuration),
        risk="requests that it checked or changed will pass without it",
    )
    finding = Finding(
        (configuration,), Cause.WEBHOOK, "it fails closed, and has no backend", reasons, remedies=(remove,)
    )
    if every(case.objects[configuration], "webhooks.matchConditions"):
        return finding.doubted(
            Certainty.LIKELY, "its matchConditions, which may exempt a request, were not evaluated"
        )
    return finding


@once
def conversion(case: Case, crd: Ref) -> Finding | None:
    called = table(case.get(crd), "spec.conversion.webhook.clientConfig.service")
    if not called or not (reasons := backend(case, service_named(called))):
        return None
    turn_off = give_up(
        f"If the webhook has gone for good, stop {crd} from calling it",
        kubectl(
            "patch", crd, "--type=merge", "-p", '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'
        ),
        risk="its objects are read unconverted, and writing one drops the fields that versions differ in",
    )
    return Finding(
        (crd,), Cause.CONVERSION, "its conversion webhook has no backend", reasons, remedies=(turn_off,)
    )


@once
def api_service(case: Case, ref: Ref) -> Finding | None:
    obj = case.get(ref)
    version, _, group = ref.name.partition(".")
    available, called = condition(obj, "Available"), table(obj, "spec.service")
    if f"{group}/{version}" not in case.discovery.broken and (not called or is_true(available)):
        return None
    remove = give_up(
        f"If its server has gone for good, delete {ref}",
        kubectl("delete", ref),
        risk=f"{group}/{version} is no longer served, and whatever its server stored is not cleaned up",
    )
    reasons = backend(case, service_named(called)) if called else ()
    evidence = (explain("it is not Available", available),) if available and not is_true(available) else ()
    cause = Cause.API_SERVICE if reasons else Cause.NO_BACKEND
    return Finding(
        (ref,), cause, "its server does not answer", reasons, evidence=evidence, remedies=(remove,)
    )


def silent_apis(case: Case) -> Iterator[Finding]:
    for api_version in sorted(case.discovery.broken):
        group, _, version = api_version.rpartition("/")
        yield from filter(None, [api_service(case, kinds.API_SERVICE.ref("", f"{version}.{group}"))])


def unserved(case: Case, kind: Kind) -> Finding | None:
    """Why the server fails to read a kind."""
    resource, crd = case.discovery.find(kind), case.index.crd_of(kind)
    if resource is None or crd is None:
        return None
    if case.lacks(crd):
        return api_service(case, kinds.API_SERVICE.ref("", f"{resource.version}.{kind.group}"))
    errors = (error.message for reading, error in case.unread.items() if reading.kind == kind)
    said = next((message for message in errors if "conversion webhook" in message), "")
    if (found := conversion(case, crd)) or not said:
        return found
    return Finding((crd,), Cause.NO_BACKEND, "its conversion webhook fails", evidence=(said,))


def unlistable(case: Case) -> Iterator[Finding]:
    failing = {
        reading.kind for reading, error in case.unread.items() if error.code >= 500 or error.code == 429
    }
    return filter(None, [unserved(case, kind) for kind in sorted(failing)])


def broken(case: Case, ref: Ref) -> Iterator[Finding]:
    """Whatever is wrong with the backends of a registration or a CRD."""
    if ref.kind == kinds.API_SERVICE:
        yield from filter(None, [api_service(case, ref)])
    elif ref.kind == kinds.CRD:
        yield from filter(None, [conversion(case, ref)])
    elif ref.kind in kinds.WEBHOOKS:
        closed = dict.fromkeys(service for service, fails in services_called(ref, case.get(ref)) if fails)
        yield from filter(None, [webhook(case, ref, service) for service in closed])


def all_broken(case: Case) -> tuple[Finding, ...]:
    """Broken webhooks and APIServices hold up deletions that have not begun, and so show nowhere else."""
    case.read(*kinds.REGISTRATIONS, whole=True)
    registered = [
        f for kind in sorted(kinds.REGISTRATIONS) for ref in case.of(kind) for f in broken(case, ref)
    ]
    return merged([*registered, *silent_apis(case), *unlistable(case)])


@once
def backend(case: Case, service: Ref) -> tuple[Finding, ...]:
    """Why a Service has nothing behind it. Nothing, if it has or if that cannot be told."""
    if not service.name:  # The webhook is called by URL.
        return ()
    restore = mend(f"Install again what ran behind {service}")
    if case.lacks(service):
        return (Finding((service,), Cause.NO_BACKEND, "it does not exist", remedies=(restore,)),)
    obj, sliced = case.get(service), case.read(kinds.ENDPOINT_SLICE, namespace=service.namespace, whole=True)
    if (
        not (sliced and case.has_body(service))
        or text(obj, "spec.type") == "ExternalName"
        or _serves(case, service)
    ):
        return ()
    seen = workloads.read_in(case, service.namespace)
    servers = behind(case.index, service)
    if ailing := merged(finding for server in servers for finding in workloads.ailments(case, server)):
        return (Finding((service,), Cause.NO_BACKEND, "it has no ready endpoints", ailing),)
    empty = Finding((service,), Cause.NO_BACKEND, "it has no ready endpoints", remedies=(restore,))
    if servers:  # The servers are ready, so the endpoints are about to follow.
        return ()
    return (replace(empty, says="no workload runs behind it") if seen else empty,)


def _serves(case: Case, service: Ref) -> bool:
    return any(
        dig(endpoint, "conditions.ready") is not False
        for ref in case.of(kinds.ENDPOINT_SLICE, service.namespace)
        if labels_of(case.objects[ref]).get("kubernetes.io/service-name") == service.name
        for endpoint in tables(case.objects[ref], "endpoints")
    )
