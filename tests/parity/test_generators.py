"""The Applications that a set generates, beside those that Argo CD's API server generates of it."""

import asyncio
import json
from random import Random

import pytest
import pytest_asyncio

from ebbtide.argo.sets.generation import generate
from ebbtide.argo.sets.offline import surroundings_from
from ebbtide.model.errors import EbbtideError
from parity import fleet
from parity.twins import Results
from support.sets import one_loop

REFUSED = "refused"


class Bench:
    def __init__(self, argocd, around, places):
        self.argocd, self.around, self.places = argocd, around, places

    async def both(self, case):
        written = json.dumps(fleet.set_of(case))
        for word, address in self.places.items():
            written = written.replace(f'"{word}"', json.dumps(address))
        appset = json.loads(written)
        return Results(*await asyncio.gather(asyncio.to_thread(self.argo, appset), self.ebbtide(appset)))

    def argo(self, appset):
        status, reply = self.argocd.api("/api/v1/applicationsets/generate", {"applicationSet": appset})
        self.complaint = reply.get("message", "")
        print("Argo CD:", self.complaint[:500])
        return list(map(_written, reply.get("applications") or ())) if status == 200 else REFUSED

    async def ebbtide(self, appset):
        try:
            return list(map(_written, (await generate(appset, self.around, max_age=600)).applications))
        except EbbtideError as error:
            print("Ebbtide:", error)
            return REFUSED


def _written(application):
    return {"metadata": {k: v for k, v in application["metadata"].items() if v}, "spec": application["spec"]}


def in_any_order(result):
    return result if result == REFUSED else sorted(result, key=lambda each: json.dumps(each, sort_keys=True))


def counted(result):
    return result if result == REFUSED else len(result)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench(argocd, git):
    repository = git.repository("fleet")
    repository.commit(fleet.FILES)
    with fleet.serving() as (api, _):
        given = [
            each | {"metadata": each["metadata"] | {"namespace": "argocd"}} for each in fleet.objects(api)
        ]
        argocd.kube.apply(given)
        try:
            async with surroundings_from(given) as around:
                ready = Bench(argocd, around, {"REPO": repository.url, "API": api})
                every = fleet.set_of({"generators": [{"clusters": {}}]})
                argocd.kube.wait_until(lambda: counted(ready.argo(every)) == 6)
                yield ready
        finally:
            argocd.kube.discard(given)


def each_of(group):
    found = fleet.cases(group)
    return pytest.mark.parametrize(("name", "case"), found.items(), ids=list(found))


@one_loop
@each_of("ordered")
async def test_the_same_applications_in_the_same_order(bench, name, case):
    assert (await bench.both(case)).agreed() != REFUSED


@one_loop
@each_of("unordered")
async def test_the_same_applications(bench, name, case):
    assert (await bench.both(case)).map(in_any_order).agreed() != REFUSED


@one_loop
@each_of("refused")
async def test_both_refuse(bench, name, case):
    assert (await bench.both(case)).agreed() == REFUSED


@one_loop
@pytest.mark.parametrize("name", ["faulty-generators", "unsupported-in-generators", "password-hashes"])
async def test_only_ebbtide_refuses(bench, name):
    for count, each in fleet.cases("refused by Ebbtide")[name]:
        (await bench.both(each)).map(counted).differ(name, argo=count, ebbtide=REFUSED)


@one_loop
@each_of("refused by Argo CD")
async def test_only_argo_cd_refuses(bench, name, case):
    for each in case:
        (await bench.both(each)).map(counted).differ(name, argo=REFUSED, ebbtide=1)


def shown(result):
    return [each["metadata"]["annotations"]["shown"] for each in result]


@one_loop
async def test_an_empty_first_document(bench):
    git = {"repoURL": "REPO", "revision": "main", "files": [{"path": "rare/late.yaml"}]}
    results = await bench.both({"generators": [{"git": git}], "show": "{{ .a }}"})
    results.map(shown).differ("empty-first-document", argo=["<no value>"], ebbtide=["2"])


@one_loop
async def test_clusters_that_share_a_name(bench):
    results = await bench.both({"generators": [{"clusters": {"selector": {"matchLabels": {"env": "same"}}}}]})
    results.map(counted).differ("clusters-of-one-name", argo=1, ebbtide=2)


@one_loop
async def test_the_copy_of_a_clusters_secret(bench):
    clusters = {"selector": {"matchLabels": {"env": "copied"}}}
    results = await bench.both(
        {"generators": [{"clusters": clusters}], "show": "{{ toJson .metadata.annotations }}"}
    )
    leaks = results.map(lambda each: "bearerToken" in shown(each)[0])
    leaks.differ("credentials-in-parameters", argo=True, ebbtide=False)


@one_loop
@pytest.mark.parametrize(
    "seed", [*range(20), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(20, 400))]
)
async def test_random_generators(bench, seed):
    case = fleet.random_case(Random(seed))
    print(json.dumps(case))
    results = await bench.both(case)
    if "is not assignable to type string" in bench.complaint and results.ebbtide != REFUSED:
        results.map(lambda each: each == REFUSED).differ("go-types", argo=True, ebbtide=False)
    else:
        results.map(in_any_order).agreed()
