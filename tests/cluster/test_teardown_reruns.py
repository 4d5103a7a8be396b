"""`ebbtide teardown` of what is not there, and killed after each of its writes."""

import json
import re
import shlex
from contextlib import closing
from itertools import count

import pytest
from faults.proxies import Killer

from ebbtide.argo.install import manifests as installation
from ebbtide.engine.records import INSTANCE_KEY
from ebbtide.model.objects import annotation
from support import inventories as tool
from support.command import TIMEOUT
from support.controller import release
from support.inventories import ARGO, FLUX, FLUX_HELM, by_argo, by_flux, by_helm, by_kapp, marked
from support.kube import EBBTIDE, Kube
from support.objects import config_map, job, manifest, namespace_object, only
from support.trial import CRD, HOLD, finish

SKIP = "argocd.argoproj.io/skip-reconcile"


@pytest.fixture(scope="module", autouse=True)
def _definitions(sandbox):
    kinds = [(FLUX, "Kustomization"), (FLUX_HELM, "HelmRelease"), ("kappctrl.k14s.io", "App")]
    with closing(Kube(sandbox)) as kube:
        kube.apply([*only(installation(), CRD), *(tool.definition(*each) for each in kinds)])


@pytest.fixture
def teardown(ebbtide, namespace):
    return lambda *flags, code=0: ebbtide(*command(namespace, *flags), code=code)


def command(namespace, *flags):
    return ("teardown", "-n", namespace, "--yes", "--timeout", TIMEOUT, *flags)


def automated(application):
    application["spec"]["syncPolicy"] = {"automated": {"selfHeal": True}}
    return application


def is_paused(kube, obj):
    live = kube.get(obj)
    spec = live["spec"]
    skipped = SKIP in live["metadata"].get("annotations", {})
    return bool(skipped or spec.get("suspend") or spec.get("paused") or spec.get("templatePatch"))


def own(kube):
    """What teardowns keep while they run, as pairs of a kind and an object."""
    found = ((kind, obj) for kind in ("Secret", "Lease") for obj in kube.list(kind, labels="ebbtide.dev/app"))
    return {(kind, obj["metadata"]["namespace"], obj["metadata"]["name"]) for kind, obj in found}


# Each story gives the flags, the objects that go, those that stay paused, and those that are resumed.


def argo_cd(kube, ns, name):
    top, root = tool.application(ns, f"{name}-top"), automated(tool.application(ns, f"{name}-root"))
    app, child = (tool.application(ns, each) for each in (name, f"{name}-child"))
    going = [
        by_argo(app, f"{name}-root"),
        by_argo(child, name),
        by_argo(config_map(ns, name), f"{name}-child"),
    ]
    return ["--argocd", name], going, [by_argo(root, f"{name}-top")], [top]


def argo_cd_set(kube, ns, name):
    template = {"metadata": {"name": name}, "spec": tool.application(ns, "")["spec"]}
    fleet = manifest(ARGO, "ApplicationSet", ns, name, spec={"generators": [], "template": template})
    (stored,) = kube.apply(fleet)
    going = [tool.owned(tool.application(ns, name), stored), by_argo(config_map(ns, name), name)]
    return ["--argocd", name], going, [fleet], []


def flux(kube, ns, name):
    member = by_flux(config_map(ns, name), ns, name)
    child = by_flux(tool.kustomization(ns, name, [member]), ns, f"{name}-root")
    return ["--flux", name], [member, child], [tool.kustomization(ns, f"{name}-root", [child])], []


def helm_and_kapp(kube, ns, name):
    member, applied = config_map(ns, name), by_kapp(config_map(ns, f"{name}-applied"), name)
    going = [by_helm(member, ns, name), *(tool.revision(ns, name, [member], number) for number in (1, 2))]
    going += [applied, tool.kapp_app(ns, f"{name}.app", name)]
    drivers = [tool.helm_release(ns, name), manifest("kappctrl.k14s.io/v1", "App", ns, name, spec={"a": "b"})]
    return ["--helm", name, "--kapp", f"{name}.app"], going, drivers, []


def whole_namespace(kube, ns, name):
    applied = by_flux(config_map(name, "applied"), ns, name)
    return (
        ["--whole-namespace", name],
        [namespace_object(name), applied],
        [tool.kustomization(ns, name, [applied])],
        [],
    )


def release_with_its_namespace(kube, ns, name):
    going = [by_helm(namespace_object(name), name, name), tool.revision(name, name, [namespace_object(name)])]
    return ["--helm", f"{name}/{name}"], going, [], []


def child_in_its_own_namespace(kube, ns, name):
    home, child = by_argo(namespace_object(name), f"{name}-child"), tool.application(name, f"{name}-child")
    child["spec"]["destination"]["namespace"] = ns
    return ["--argocd", name], [home, by_argo(child, name), tool.application(ns, name)], [], []


def release_with_hooks(kube, ns, name):
    member = config_map(ns, name)
    hooks = [(job(ns, f"{name}-{when}"), [f"{when}-delete"]) for when in ("pre", "post")]
    going = [by_helm(member, ns, name), tool.revision(ns, name, [member], hooks=hooks)]
    return ["--helm", name], going, [], []


def source(kube, ns, name):
    going = [namespace_object(name), config_map(name, name), config_map(ns, name)]
    return ["-f", going], going, [], []


STORIES = [argo_cd, argo_cd_set, flux, helm_and_kapp, release_with_hooks, source, whole_namespace]
STORIES += [release_with_its_namespace, child_in_its_own_namespace]


@pytest.fixture
def kill_and_rerun(kube, ebbtide, namespace, tmp_path):
    def play(story, killer):
        """Whether the kill left anything for a rerun to do."""
        flags, going, paused, resumed = story(kube, namespace, kube.unique("app"))
        flags = [ebbtide.source(each) if isinstance(each, list) else each for each in flags]
        kube.apply([*going, *paused, *resumed])
        before, mark = own(kube), kube.mark()
        with killer.serving(tmp_path) as kubeconfig:
            killer.process = ebbtide.start(*command(namespace, *flags), "--kubeconfig", kubeconfig)
            said, _ = killer.process.communicate()
        if left := own(kube) - before:
            # They would lapse in eight seconds.
            kube.discard([manifest("coordination.k8s.io/v1", *each) for each in left if each[0] == "Lease"])
            said = ebbtide(*command(namespace, *flags)).text
        else:  # That was the last write, and all had been said before it.
            assert "is deleted" in said

        assert kube.remaining(going) == kube.list("Job", namespace) == [] and own(kube) == before, said
        hooks = [
            w.name for w in kube.writes(mark, agent=EBBTIDE) if (w.verb, w.resource) == ("patch", "jobs")
        ]
        assert len(set(hooks)) == (2 if story is release_with_hooks else 0), said
        assert not any(is_paused(kube, obj) for obj in resumed), said
        for obj in paused:
            patch = re.search(rf"kubectl patch {obj['kind'].lower()}\.\S+ {obj['metadata']['name']} .*", said)
            assert patch and is_paused(kube, obj), said
            kube.patch(obj, json.loads(shlex.split(patch[0])[-1]))
            assert not is_paused(kube, obj)
        return bool(left)

    return play


@pytest.mark.timeout(600)
@pytest.mark.parametrize("story", STORIES)
def test_a_rerun_ends_the_same_whichever_write_the_kill_followed(story, kube, kill_and_rerun):
    last = next(point for point in count(1) if not kill_and_rerun(story, Killer(kube.sandbox, point)))
    assert last > 4


def test_a_rerun_after_the_application_has_gone_names_its_paused_parent(kube, kill_and_rerun):
    class AtTheApplication(Killer):
        def after_write(self, handler):
            if handler.command == "DELETE" and re.search(r"/applications/app-\w+$", self.writes[-1][2]):
                self._point = len(self.writes)
            super().after_write(handler)

    assert kill_and_rerun(argo_cd, AtTheApplication(kube.sandbox, None))


def test_a_rerun_finds_a_childs_journal_that_outlasted_its_parents(kube, namespace, teardown, ebbtide):
    member = by_helm(config_map(namespace, "member"), namespace, "web")
    driver = by_flux(tool.helm_release(namespace, "web"), namespace, "root")
    root = marked(tool.kustomization(namespace, "root", [driver]), finalizers=[HOLD])
    kube.apply([member, tool.revision(namespace, "web", [member]), driver, root])
    before, running = own(kube), ebbtide.start(*command(namespace, "--flux", "root"))
    kube.wait_until(lambda: kube.terminating(root))
    running.terminate()
    finish(running, 1)
    release(kube, root)
    # Journals are removed side by side, so a kill can leave any of them.
    instances = {annotation(each, INSTANCE_KEY): each for each in kube.list("Secret", namespace)}
    kube.delete("Secret", namespace, instances[f"flux_{namespace}_root"]["metadata"]["name"])
    assert len(own(kube) - before) == 3
    teardown("--flux", "root")
    assert own(kube) == before


def test_what_does_not_exist_is_an_error_and_nothing_else_is_deleted(kube, namespace, teardown, ebbtide):
    flags, going, paused, _ = flux(kube, namespace, "there")
    kube.apply([*going, *paused])
    absent = [
        f"--{each}=absent" for each in ("argocd", "argocd-appset", "helm", "flux", "kapp", "whole-namespace")
    ]
    absent += ["-f", ebbtide.source([config_map("", "absent")])]
    mark = kube.mark()
    assert teardown(*flags, *absent, code=1).err.count("--ignore-not-found") == 7
    teardown("--helm", "absent", "--dry-run", code=1)
    assert "the source has no objects" in teardown("-f", ebbtide.source([]), code=1).err
    teardown("--helm", "absent", "--ignore-not-found")
    assert kube.writes(mark, agent=EBBTIDE) == []

    teardown(*flags, *absent, "--ignore-not-found")
    assert kube.remaining(going) == []
    # Once it has ended, the owner is as absent as any other, but its parent is not forgotten.
    for more, code in (([], 1), (["--ignore-not-found"], 0), (["--dry-run"], 1)):
        assert f"Kustomization/{namespace}/there-root stays paused" in teardown(*flags, *more, code=code).err


def test_a_teardown_that_fails_before_it_deletes_resumes_what_it_paused(kube, namespace, teardown):
    member = by_helm(config_map(namespace, "member"), namespace, "web")
    hook = marked(job(namespace, "farewell"), {"not a label": "x"})
    driver = by_flux(tool.helm_release(namespace, "web"), namespace, "root")
    root = tool.kustomization(namespace, "root", [driver], suspend=True)
    objects = [
        member,
        tool.revision(namespace, "web", [member], hooks=[(hook, ["pre-delete"])]),
        driver,
        root,
    ]
    kube.apply(objects)
    result = teardown("--helm", "web", code=1)
    assert f"paused   HelmRelease/{namespace}/web" in result.out
    assert f"resumed  HelmRelease/{namespace}/web" in result.out
    assert len(kube.remaining(objects)) == len(objects)
    assert not is_paused(kube, driver) and is_paused(kube, root)  # A person had suspended that.


def test_a_parent_that_syncs_only_when_asked_is_resumed_with_those_above_it(kube, namespace, teardown):
    top, root = (
        automated(tool.application(namespace, "top")),
        tool.application(namespace, f"{namespace}-root"),
    )
    app = by_argo(tool.application(namespace, "shop"), f"{namespace}-root")
    kube.apply([top, by_argo(root, "top"), app])
    result = teardown("--argocd", "shop")
    assert "2 resumed" in result.out and "stays paused" not in result.text
    assert not (kube.exists(app) or is_paused(kube, root) or is_paused(kube, top))
