"""The node's decisions that need no cluster."""

import pytest

from ebbtide.plan.changing.quantities import amount
from ebbtide.sandbox.node.behaviour import Behaviour, behaviour_of
from ebbtide.sandbox.node.program import command_for
from ebbtide.sandbox.node.volumes import fits
from support.objects import claim, pod, volume


@pytest.mark.parametrize(
    ("quantity", "value"), [("512", 512), ("1Gi", 2**30), ("3G", 3 * 10**9), ("2e3", 2000), ("1500m", 1.5)]
)
def test_sizes(quantity, value):
    assert amount(quantity) == value


@pytest.mark.parametrize(
    ("volume_spec", "claim_spec", "expected"),
    [
        ({}, {}, True),
        ({"capacity": {"storage": "1G"}}, {}, False),
        ({"storageClassName": "other"}, {}, False),
        ({}, {"accessModes": ["ReadWriteMany"]}, False),
        ({"volumeMode": "Block"}, {}, False),
        ({"claimRef": {"namespace": "shop", "name": "data"}}, {}, True),
        ({"claimRef": {"namespace": "shop", "name": "data", "uid": "earlier"}}, {}, False),
        ({"claimRef": {"namespace": "shop", "name": "other"}}, {}, False),
        ({}, {"selector": {"matchLabels": {"zone": "b"}}}, False),
        ({}, {"selector": {"matchExpressions": [{"key": "zone", "operator": "In", "values": ["a"]}]}}, True),
        ({}, {"selector": {"matchExpressions": [{"key": "zone", "operator": "DoesNotExist"}]}}, False),
    ],
)
def test_which_volume_fits_a_claim(volume_spec, claim_spec, expected):
    offered = volume("disk", "local", **volume_spec)
    offered["metadata"]["labels"] = {"zone": "a"}
    assert fits(offered, claim("shop", "data", "local", **claim_spec)) is expected


def test_annotations_are_read_as_people_type_them():
    assert behaviour_of(pod("shop", "web", fail=" True", ready_after="1.5s")) == Behaviour(
        True, ready_after=1.5
    )


@pytest.mark.parametrize(
    "asked", [{"fail": "maybe"}, {"ready_after": "soon"}, {"terminate_after": -1}, {"x": 1}]
)
def test_a_wrong_annotation_is_named(asked):
    assert next(iter(asked)).replace("_", "-") in behaviour_of(pod("shop", "web", **asked)).mistake


def test_only_samples_and_registered_images_run():
    images = {"example.com/mine": ["mine"], "registry.example.com:5000/mine": ["other"]}
    assert (
        command_for("ebbtide.dev/samples/csi-driver:v2", images)[-1] == "ebbtide.sandbox.samples.csi_driver"
    )
    assert command_for("example.com/mine:v1", images) == ["mine"]
    assert command_for("registry.example.com:5000/mine:v1", images) == ["other"]
    assert command_for("ebbtide.dev/samples/runtime", images) is None
    assert command_for("operator", images) is None
