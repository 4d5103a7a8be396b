"""Templates: both forms, generators' own, patches, and what stops a hostile one."""

import re

import pytest

from ebbtide.argo.sets.generation import check
from ebbtide.argo.sets.templates import renderer
from ebbtide.argo.sets.templates.names import normalize, slug
from ebbtide.argo.sets.templates.parameters import flat
from support.installation import CASCADE
from support.sets import appset, cluster, load, one_loop, sets_fixture  # noqa: F401

ONE = "[list: {elements: [{name: web, count: 2, auto: true}]}]"
TEMPLATE = """
metadata: {name: "{{ .name }}", labels: {a: one, b: two}, finalizers: [example.com/own]}
spec:
  project: shop
  destination: {name: east, namespace: shop}
  source: {repoURL: u, path: p, helm: {valueFiles: [a.yaml], valuesObject: {a: 1}}}
  syncPolicy: {automated: {prune: true}}
"""


@one_loop
async def test_every_string_and_key_is_rendered_by_itself_and_stays_text(sets):
    title = 'a"\n  b: {{ .name }} {{name}}'
    generators = [{"list": {"elements": [{"name": "web", "title": title}]}}]
    for dot in (".", ""):
        written = """
        metadata: {name: x, namespace: other, annotations: {"{{ .name }}/title": "{{ .title }}"}}
        spec: {revisionHistoryLimit: 1, info: [{value: "{{.name}}"}, {value: fixed}], projects: a}
        """
        template = load(written.replace(".name", f"{dot}name").replace(".title", f"{dot}title"))
        generated = await sets.generate(generators, go=bool(dot), template=template)
        assert generated.applications == [
            {
                "apiVersion": "argoproj.io/v1alpha1",
                "kind": "Application",
                "metadata": {
                    "name": "x",
                    "namespace": "argocd",
                    "annotations": {"web/title": title},
                    "finalizers": [CASCADE],
                },
                "spec": template["spec"] | {"info": [{"value": "web"}, {"value": "fixed"}]},
            }
        ]
        assert generated.warnings == [
            "spec.template.metadata.namespace has no effect: Applications take the set's",
            "spec.template.spec.projects is not known; did you mean project?",
        ]


@one_loop
async def test_a_legacy_tag_that_names_nothing_stays(sets):
    generators = "[list: {elements: [{a: x}]}]"
    for source, expected in {"{{a}}{{  a }}{{ b }}{{}}}": "xx{{ b }}{{}}}", "{{ a": "{{ a"}.items():
        assert await sets.names(generators, source, go=False) == [expected]
    assert "name: a {{ is never closed" in await sets.error(generators, "{{a}} {{", go=False)


@one_loop
async def test_missing_keys_under_each_option(sets):
    def options(mode):
        return {"given": [cluster("east", {"tier": "test"})], "goTemplateOptions": [f"missingkey={mode}"]}

    generators = "[clusters: {selector: {matchLabels: {tier: test}}}]"
    name = "{{ index .metadata.labels `x` }}|{{ .metadata.labels.x }}|{{ .x }}"
    assert await sets.names(generators, name, **options("default")) == ["|<no value>|<no value>"]
    assert await sets.names(generators, name, **options("zero")) == ["||<no value>"]
    assert await sets.error(generators, name, **options("error")) == (
        "spec.template.metadata.name: there is no key 'x' (with result 1 of spec.generators[0])"
    )
    name = "{{ dig `tier` `` .metadata.labels }} {{ len .metadata.labels }}"
    assert await sets.names(generators, name, **options("error")) == ["test 2"]
    (problem,), _ = check(appset(generators, goTemplateOptions=["missingkey=fail"]))
    assert problem.startswith("spec.goTemplateOptions may hold only")


@one_loop
async def test_a_generators_template_wins_where_it_is_not_empty(sets):
    own = """
    metadata: {labels: {b: "{{ .name }}"}}
    spec:
      project: ""
      destination: {}
      source: {repoURL: "", helm: {valueFiles: [b.yaml], valuesObject: {b: 2}}}
      syncPolicy: {automated: {prune: false, enabled: false}}
    """
    generators = load(ONE) + load(ONE)
    generators[0]["list"]["template"] = load(own)
    generated = await sets.generate(generators, template=load(TEMPLATE))
    first, second = generated.applications
    assert first["metadata"]["labels"] == {"a": "one", "b": "web"}
    assert first["spec"] == second["spec"] | {
        "source": {"repoURL": "u", "path": "p", "helm": {"valueFiles": ["b.yaml"], "valuesObject": {"b": 2}}},
        "syncPolicy": {"automated": {"prune": True, "enabled": False}},
    }
    assert second["spec"] == load(TEMPLATE)["spec"]
    (warning,) = generated.warnings
    assert warning.startswith(
        "spec.generators[0].list.template.spec.syncPolicy.automated.prune has no effect"
    )


@one_loop
async def test_a_patch_is_rendered_whole_and_then_merged(sets):
    patch = """
    metadata: {labels: {a: null, c: "{{ .count }}"}, finalizers: [example.com/added]}
    spec:
      project: other
      destination: {$patch: replace, server: s}
      source:
        helm:
          valueFiles:
          {{- range until (int .count) }}
          - {{ . }}.yaml
          {{- end }}
      {{- if .auto }}
      syncPolicy: {automated: {prune: false}}
      {{- end }}
    """
    generators = "[list: {elements: [{name: web, count: 2, auto: true}, {name: db, count: 0}]}]"
    generated = await sets.generate(generators, template=load(TEMPLATE), templatePatch=patch)
    first, second = generated.applications
    assert first["metadata"]["labels"] == {"b": "two", "c": "2"}
    assert first["metadata"]["finalizers"] == ["example.com/added", "example.com/own"]
    assert (first["spec"]["project"], first["spec"]["destination"]) == ("shop", {"server": "s"})
    assert first["spec"]["source"]["helm"] == {"valueFiles": ["0.yaml", "1.yaml"], "valuesObject": {"a": 1}}
    assert [each["spec"]["syncPolicy"]["automated"]["prune"] for each in (first, second)] == [False, True]
    assert second["spec"]["source"]["helm"] == {"valuesObject": {"a": 1}}
    assert generated.warnings == ["spec.templatePatch cannot change the project"]
    assert await sets.names(ONE, templatePatch="{{ if .never }}spec: {}{{ end }}\n") == ["app"]


@one_loop
@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("a: 1\nb: {{ nonsense }}", "spec.templatePatch, line 2: function 'nonsense' not defined"),
        ("spec:\n  a: b: {{ .name }}", "spec.templatePatch, once rendered:2: "),
        ("- a", "spec.templatePatch must give a map"),
        ("specs: {}", "spec.templatePatch.specs is not known; did you mean spec?"),
        ("metadata: {labels: {a: {{ .count }}}}", "metadata.labels.a must be text"),
        ("spec: {$retainKeys: [a]}", "$retainKeys is not supported"),
    ],
)
async def test_a_faulty_patch_is_an_error(sets, patch, expected):
    assert expected in await sets.error(ONE, templatePatch=patch)


@one_loop
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{{ env `HOME` }}", "function 'env' not defined"),
        ("{{ expandenv `$HOME` }}", "function 'expandenv' not defined"),
        ("{{ getHostByName `localhost` }}", "function 'getHostByName' not defined"),
        ("{{ .name.upper }}", "'upper' is not a field"),
        ("{{ (semver `1.0.0`).__class__ }}", "'__class__' is not a field"),
        ("{{ .absent | upper }}", "upper"),
        ("{{ eq .count 2 }}", "a number in the parameters is a float"),
        ("{{ index .absent `a` }}", "cannot index <nil> with string"),
        ("{{ fromYaml `- a` }}", "its text is not a map"),
        ("{{ fail `on purpose` }}", "on purpose"),
        ("{{ htpasswd `a` `b` }}", "it is not supported"),
        ("{{ range 1000000000 }}{{ end }}", "budget exceeded|ran for more than 1 s"),
        ("{{ define `t` }}{{ template `t` }}{{ end }}{{ template `t` }}", "budget exceeded"),
        ("{{ repeat 1000000000 `ab` }}", "longer than 2,097,152"),
        ("{{ indent 1000000000 `a` }}", "longer than 2,097,152"),
        ("{{ until 1000000000 }}", "longer than 100,000"),
        ("{{ untilStep 0 -1000000000 -2 }}", "longer than 100,000"),
        ("{{ seq 1 2 1000000000 }}", "longer than 100,000"),
        ("{{ $a := repeat 2000000 `a` }}{{ $a }}{{ $a }}", "budget exceeded"),
        (
            "{{ $a := repeat 99999 `a` }}{{ replace `a` $a $a | len }}",
            "ran out of memory|ran for more than 1 s",
        ),
        ("{{ set . `self` . }}", "holds itself"),
        pytest.param("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "nest", id="brackets"),
    ],
)
async def test_a_template_is_refused_or_stopped(sets, source, expected):
    message = await sets.error(ONE, source)
    assert message.startswith("spec.template") and re.search(expected, message)


@one_loop
async def test_a_function_that_runs_away_costs_only_its_worker(sets):
    slow = "{{ range 99999 }}{{ $_ := regexMatch `(a*)*\\w{9}b` (repeat 99999 `a`) }}{{ end }}"
    assert await sets.error(ONE, slow) == "spec.template ran for more than 1 s"
    assert await sets.names(ONE, "{{ .name }}") == ["web"]


@one_loop
async def test_a_large_set_comes_in_order_and_within_the_limits_of_a_pass(sets, monkeypatch):
    generators = [{"list": {"elements": [{"n": n} for n in range(1000)]}}]
    assert await sets.names(generators, "{{ .n }}") == list(map(str, range(1000)))
    failing = "{{ if eq .n 700.0 }}{{ fail `no` }}{{ end }}"
    assert (await sets.error(generators, failing)).endswith("no (with result 701 of spec.generators[0])")
    monkeypatch.setattr(renderer, "MOST_OUTPUT", 2**20)
    assert "gave more than 1 MiB in all" in await sets.error(generators, "{{ repeat 99999 `a` }}")
    monkeypatch.setattr(renderer, "MOST_SECONDS", 0)
    assert "ran for more than 0 s in all" in await sets.error(generators, "{{ .n }}")


@one_loop
async def test_argo_cds_own_functions_and_a_warning_for_random_ones(sets):
    name = "{{ normalize `-A_b.` }} {{ slugify `Ab.c_d` }}"
    name += " {{ `ab cd ef` | slugify 4 }} {{ slugify 4 false `ab cd` }}"
    assert await sets.names(ONE, name) == ["a-b ab-c-d ab ab-c"]
    (warning,) = (await sets.generate(ONE, "{{ genPrivateKey `ed25519` }} now")).warnings
    assert warning.startswith(
        "spec.template.metadata.name uses genPrivateKey, so its Applications may change"
    )


def test_names_are_cut_and_numbers_printed_as_in_go():
    assert normalize("a" * 252 + "_b") == "a" * 252
    assert [slug(each, 5) for each in ("ab/cd/e", "abcdefg", "it's Ø")] == ["ab-cd", "abcde", "its-o"]
    numbers = [0, 100, 999999, 1234567, 0.0001, -0.000015, 1e100, None]
    expected = ["0", "100", "999999", "1.234567e+06", "0.0001", "-1.5e-05", "1e+100", "<nil>"]
    assert list(flat({"a": numbers}).values()) == expected
