"""When a deleted project's finalizer comes off."""

from unittest.mock import AsyncMock

import pytest

from ebbtide.argo.application import RESOURCES_FINALIZER
from ebbtide.controller import projects
from ebbtide.controller.queue import Work
from support.changing import edited
from support.reconciling import MARKED, app, manifest
from support.virtual_time import VIRTUAL, now, until

pytestmark = VIRTUAL


@pytest.fixture
def released(parts, monkeypatch):
    """The times at which it did."""
    times, parts.control.client.list = [], AsyncMock(return_value=[])
    monkeypatch.setattr(projects, "release_finalizers", AsyncMock(side_effect=lambda *_: times.append(now())))
    parts.start({Work.PROJECT: projects.ProjectReconciler(parts.control, parts.scope)})
    return times


def put_project(parts, changes=MARKED, namespaces=()):
    project = manifest("AppProject", "default", spec={"sourceNamespaces": list(namespaces)})
    parts.put(edited(project, {"metadata.finalizers": [RESOURCES_FINALIZER], **changes}))


@pytest.mark.parametrize("moves", [False, True])
async def test_when_its_last_app_goes_or_moves(parts, released, moves):
    parts.put(app("shop"))
    put_project(parts)
    await until(100)
    parts.edit("shop", {"spec.project": "other"}) if moves else parts.remove("shop")
    await until(200)
    assert released == [100]


@pytest.mark.parametrize(("namespaces", "expected"), [(["te*"], []), (["other"], [0])])
async def test_only_an_app_in_a_namespace_that_it_admits_holds_it(parts, released, namespaces, expected):
    parts.put(app("team/shop"))
    put_project(parts, namespaces=namespaces)
    await until(100)
    assert released == expected


async def test_an_app_that_only_a_live_read_shows_is_looked_for_every_five_seconds(parts, released):
    parts.control.client.list.side_effect = [[app("shop")], [app("shop")], []]
    put_project(parts)
    await until(100)
    assert released == [10]


@pytest.mark.parametrize(("changes", "leads"), [({}, True), (MARKED, False)])
async def test_not_unless_it_is_deleted_and_this_replica_leads(parts, released, changes, leads):
    parts.shares.leads = leads
    put_project(parts, changes)
    await until(100)
    assert released == []
