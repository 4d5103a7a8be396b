"""Who looks after an Application or a set: Argo CD's controller for that kind, or Ebbtide's."""

from datetime import timedelta

from ebbtide.argo.application import RESOURCE, SET_RESOURCE, SKIP_RECONCILE, Application
from ebbtide.argo.install.objects import NAME as EBBTIDE
from ebbtide.argo.values import moment
from ebbtide.explain.why import controllers, rights, traces, workloads
from ebbtide.explain.why.answer import Cause, Certainty, Finding, merged
from ebbtide.explain.why.case import Case, once
from ebbtide.explain.why.remedies import kubectl, mend
from ebbtide.model import kinds
from ebbtide.model.objects import labels_of, number, text
from ebbtide.model.refs import Kind, Ref, some
from ebbtide.needs.marks import Marks

_COMPARES_WITHIN = timedelta(minutes=5)  # By default, Argo CD compares each app at least every three.


@once
def named(case: Case, kind: Kind) -> list[Ref]:
    """RBAC cannot tell these from Argo CD's other workloads, but their names and labels are fixed."""
    case.read(*workloads.SERVERS, whole=True)
    argo = "applicationset-controller" if kind == SET_RESOURCE.kind else "application-controller"
    return [
        ref
        for ref, obj in case.index.of(*workloads.SERVERS)
        for names in [(ref.name, str(labels_of(obj).get("app.kubernetes.io/name")))]
        if any(name.endswith((argo, EBBTIDE)) for name in names)
    ]


def is_ebbtide(case: Case, workload: Ref) -> bool:
    return EBBTIDE in (workload.name, labels_of(case.objects[workload]).get("app.kubernetes.io/name"))


def home(case: Case, ref: Ref) -> str:
    """The namespace of the controller, and so of the projects."""
    if said := text(case.get(ref), "status.controllerNamespace"):
        return said
    homes = {each.namespace for each in named(case, ref.kind)}
    return homes.pop() if len(homes) == 1 else ref.namespace


def skipped(case: Case, ref: Ref) -> Finding | None:
    application = Application(case.get(ref), ref.namespace)
    if not application.skips_reconcile or application.managed:
        return None
    resume = mend(f"Let the controller see {ref} again", kubectl("annotate", ref, f"{SKIP_RECONCILE}-"))
    says = f"its controller overlooks it, as it has the annotation {SKIP_RECONCILE}"
    return Finding((), Cause.OVERLOOKED, says, remedies=(resume,))


@once
def state(case: Case, kind: Kind, namespace: str, control: str, handed_over: bool) -> tuple[Finding, ...]:
    """What is wrong with the controller, or else one finding that it is working."""
    complete = controllers.read_controllers(case)
    lease = kinds.LEASE.ref(control, EBBTIDE)
    leading = traces.is_held(case, case.get(lease))  # Ebbtide's controller may run outside the cluster.
    near = [each for each in named(case, kind) if each.namespace == control]
    ours = [each for each in near if is_ebbtide(case, each)]
    if handed_over:
        near = ours
    elif ours or leading:  # Argo CD's is scaled to zero on purpose when Ebbtide's takes over.
        near = [each for each in near if each in ours or number(case.objects[each], "spec.replicas", 1)]
    ailing = {each: _troubles(case, each, kind, namespace) for each in near}
    if running := [each for each in near if not ailing[each]]:
        return (controllers.working(*running),)
    if leading and not near:
        says = f"Ebbtide's controller holds {lease}, and seems to be still at work"
        return (Finding((), Cause.WORKING, says, certainty=Certainty.LIKELY, remedies=(mend("Wait"),)),)
    if near:
        return merged(finding for found in ailing.values() for finding in found)
    if not complete:
        says = "its controller cannot be found without reading workloads in every namespace"
        return (Finding((), Cause.UNKNOWN, says, certainty=Certainty.UNSURE),)
    if not named(case, kind) and _compared_lately(case, namespace):
        says = f"no controller for {kind.name}s runs in {control}, but one was at work minutes ago"
        evidence = ("it may run outside the cluster, or have just been removed",)
        again = mend("Ask again in five minutes")
        return (Finding((), Cause.UNKNOWN, says, (), Certainty.UNSURE, evidence, (again,)),)
    restore = mend(f"Install Argo CD or Ebbtide's controller in {control} again, and let it finish")
    says = f"neither Argo CD's controller for {kind.name}s nor Ebbtide's runs in {control}"
    elsewhere = [f"elsewhere: {some(others, 3)}"] if (others := named(case, kind)) else []
    return (Finding((), Cause.CONTROLLER_GONE, says, (), Certainty.LIKELY, tuple(elsewhere), (restore,)),)


def _compared_lately(case: Case, namespace: str) -> bool:
    case.read(RESOURCE.kind, namespace=namespace, whole=True)
    times = (
        moment(text(case.objects[ref], "status.reconciledAt")) for ref in case.of(RESOURCE.kind, namespace)
    )
    return any(when and case.snapshot.now - when < _COMPARES_WITHIN for when in times)


def _troubles(case: Case, workload: Ref, kind: Kind, namespace: str) -> tuple[Finding, ...]:
    found = controllers.troubles(case, workload)
    if not controllers.read_controllers(case) or not rights.lacking(case, workload, kind, namespace):
        return found
    return controllers.beside(
        rights.no_rights(case, workload, Marks(kind, "", (kind.group,)), namespace), found
    )
