"""What `why` says of deletions that `ebbtide protect` holds."""

import pytest

from ebbtide.argo.application import RESOURCES_FINALIZER
from ebbtide.argo.install import manifests as installation
from support.objects import config_map, manifest, namespace_object, pod, without
from support.operators import group_of, instance, operator
from support.planning import annotated, finalized, uid
from support.why import FORBIDDEN, deleted, label, running, why

FINALIZER = f"{group_of('op')}/cleanup"
*INSTALL, CONTROLLER = running(operator("op"))
WIDGET = finalized(instance("op", "a", namespace="shop"), FINALIZER)
WAY_ROUND = "kubectl annotate deployment/op ebbtide.dev/protect=false --overwrite -n op"


def registration(mode="enforce"):
    kind, marks = "ValidatingWebhookConfiguration", {"ebbtide.dev/protect-mode": mode}
    return manifest("admissionregistration.k8s.io/v1", kind, "", "ebbtide-protect", annotations=marks)


def event(held=CONTROLLER, holder=WIDGET, *, reason="DeletionHeld", namespace="op", **about):
    def reference(obj):
        return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **obj["metadata"]}

    found = manifest(
        "v1", "Event", namespace, f"ebbtide-protect.{uid(held)}", reason=reason, message="needed"
    )
    found["metadata"]["labels"] = {"app.kubernetes.io/name": "ebbtide-protect"}
    return found | {
        "involvedObject": reference(held) | {"uid": uid(held)} | about,
        "related": reference(holder),
    }


def test_a_holder_that_stays_is_the_root():
    told = why(CONTROLLER, [*INSTALL, WIDGET, registration(), event()])
    assert (told.chains, told.certainties) == ([[label(CONTROLLER), label(WIDGET)]], ["certain"])
    assert told.commands == ["kubectl delete widget.op.example.com/a -n shop", WAY_ROUND]
    assert [label(need["object"]) for need in told.data["neededBy"]] == [label(WIDGET)]


def test_a_holder_that_is_leaving_is_followed():
    stopped = CONTROLLER | {"spec": CONTROLLER["spec"] | {"replicas": 0}}
    told = why(stopped, [*INSTALL, deleted(WIDGET, FINALIZER), registration(), event()])
    assert [label(CONTROLLER), label(WIDGET), label(CONTROLLER)] in told.chains
    assert told.roots == [("scaled-to-zero", label(CONTROLLER))]


def test_nobody_is_told_to_delete_a_pod_that_would_come_back():
    config, user = config_map("op", "old"), pod("op", "web", config_maps=["old"])
    told = why(config, [user, registration(), event(config, user)])
    assert told.roots == [("in-use", label(user))]
    assert not any("delete" in command for command in told.commands)


@pytest.mark.parametrize(
    "others",
    [
        [WIDGET, event()],
        [WIDGET, registration("warn"), event()],
        [WIDGET, registration(), event(reason="HoldLifted")],
        [WIDGET, registration(), event(uid="of-a-namesake")],
        [instance("op", "other"), registration(), event()],
    ],
    ids=["removed", "warn", "lifted", "made again", "the holder has gone"],
)
def test_an_event_that_has_outlasted_its_hold_is_passed_over(others):
    assert why(CONTROLLER, [*INSTALL, *others]).roots == []


def test_a_namespace_waits_for_what_is_held_in_it():
    failure = {"type": "NamespaceDeletionContentFailure", "status": "True", "message": "denied"}
    home = deleted(namespace_object("op")) | {
        "spec": {"finalizers": ["kubernetes"]},
        "status": {"conditions": [failure]},
    }
    widget = deleted(instance("op", "a"), FINALIZER)
    others = [*without(INSTALL, "Namespace"), CONTROLLER, widget, registration()]
    told = why(home, [*others, event(holder=widget, namespace="default")])
    assert ["Namespace/op", label(CONTROLLER), label(widget), label(CONTROLLER)] in told.chains
    assert WAY_ROUND in told.commands
    assert why(home, others).roots == [("refused", "Namespace/op")]


def test_an_application_waits_for_its_held_object():
    error = {"type": "DeletionError", "message": 'admission webhook "protect.ebbtide.dev" denied the request'}
    spec = {"project": "default", "destination": {"name": "in-cluster"}}
    app = manifest(
        "argoproj.io/v1alpha1", "Application", "argocd", "op", spec=spec, status={"conditions": [error]}
    )
    tracked = annotated(CONTROLLER, tracking_id="op:apps/Deployment:op/op")
    argo = running(without(installation(), "CustomResourceDefinition"))
    told = why(deleted(app, RESOURCES_FINALIZER), [*argo, *INSTALL, tracked, WIDGET, registration(), event()])
    assert told.chains == [[label(app), label(CONTROLLER), label(WIDGET)]]
    assert told.commands[-1] == WAY_ROUND  # Removing the Application's finalizer is not offered.


def test_without_a_right_to_events_the_rest_is_told():
    def refuse(reading):
        return FORBIDDEN if reading.kind.name == "Event" else None

    told = why(CONTROLLER, [*INSTALL, WIDGET, registration(), event()], refuse=refuse)
    assert label(WIDGET) in [label(need["object"]) for need in told.data["neededBy"]]
    assert [(each["kinds"], each["namespace"]) for each in told.data["unread"]] == [(["Event"], "op")]


def test_without_a_right_to_the_registration_a_hold_is_likely():
    def refuse(reading):
        return FORBIDDEN if "Webhook" in reading.kind.name else None

    told = why(CONTROLLER, [*INSTALL, WIDGET, registration(), event()], refuse=refuse)
    assert (told.roots, told.certainties) == ([("in-use", label(WIDGET))], ["likely"])


def test_events_are_not_read_where_nothing_protects():
    for others, expected in (([], False), ([registration()], True)):
        why(config_map("shop", "a"), [event(), *others], readings=(readings := []))
        assert any(each.kind.name == "Event" for each in readings) == expected
