"""The generators that need nothing remote, and what all generators have in common."""

import copy
from base64 import b64encode
from pathlib import Path

import pytest

from ebbtide.argo.sets.generation import check, generate
from ebbtide.argo.sets.generators import tree
from ebbtide.argo.sets.offline import surroundings_from
from ebbtide.sources.stream import documents
from support.installation import CASCADE
from support.sets import appset, cluster, load, one_loop, secret, sets_fixture  # noqa: F401

FLEET = Path(__file__).parents[3] / "shared" / "cases" / "fleet.yaml"
LOCAL = "https://kubernetes.default.svc"
RETIRING = {"ebbtide.dev/retire": "true"}
CLUSTERS = [cluster("West_1", {"tier": "prod"}), cluster("east", {"tier": "test"}, annotations={"zone": "a"})]


@one_loop
@pytest.mark.skipif(not FLEET.exists(), reason="the fleet case is not at ../shared/cases")
async def test_the_fleet_case_generates_what_its_header_says():
    objects = [value for value, _ in documents(FLEET.read_bytes(), "fleet.yaml")]
    untouched = copy.deepcopy(objects)
    async with surroundings_from(objects) as surroundings:
        generated = await generate(objects[0], surroundings)
    (application,) = generated.applications
    assert application["metadata"] == {
        "name": "orders-test-east",
        "namespace": "argocd",
        "finalizers": [CASCADE],
    }
    assert application["spec"]["project"] == "orders"
    assert application["spec"]["destination"] == {"name": "test-east", "namespace": "orders"}
    parameters = application["spec"]["sources"][0]["helm"]["parameters"]
    assert [each.get("value", "") for each in parameters] == [
        "012345678901",
        "subnet-a,subnet-b,subnet-c",
        "",
    ]
    assert (generated.warnings, generated.poll_seconds, objects) == ([], None, untouched)


@one_loop
async def test_lists_follow_each_other_and_odd_names_are_left_for_the_caller(sets):
    generators = """
    - list: {elements: [{a: x}, {a: ""}], elementsYaml: "\\uFEFF- a: z\\r\\n"}
    - list: {elements: []}
    - list: {elements: [{a: x, values: {b: "!"}}]}
    """
    assert await sets.names(generators, "{{ .a }}") == ["x", "", "z", "x"]
    assert (await sets.names(generators, "{{a}}{{values.b}}", go=False))[-1] == "x!"
    unquoted = "[list: {elements: [{values: {account: 123456789012}}]}]"
    assert "list: elements[0].values.account must be text" in await sets.error(unquoted, go=False)
    assert "must be a list of maps" in await sets.error("[list: {elementsYaml: '<no value>'}]")


@one_loop
async def test_a_cluster_gives_its_metadata_and_never_its_credentials(sets):
    applied = {"kubectl.kubernetes.io/last-applied-configuration": "hunter2", "zone": "a"}
    given = [cluster("West_1", {"tier": "prod"}, annotations=applied)]
    given[0]["data"] = {"project": b64encode(b"team").decode()}
    generators = "[clusters: {selector: {matchLabels: {tier: prod}}, values: {v: '{{ .name }}!'}}]"
    assert await sets.parameters(generators, given=given) == [
        {
            "name": "West_1",
            "nameNormalized": "west-1",
            "server": "https://west_1.example.com",
            "project": "team",
            "values": {"v": "West_1!"},
            "metadata": {
                "labels": {"argocd.argoproj.io/secret-type": "cluster", "tier": "prod"},
                "annotations": {"zone": "a"},
            },
        }
    ]
    legacy = "[clusters: {values: {v: '{{name}}'}}]", "{{values.v}} {{metadata.labels.tier}}"
    expected = ["West_1 prod", "in-cluster {{metadata.labels.tier}}"]
    assert await sets.names(*legacy, go=False, given=given) == expected


@one_loop
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([], ["in-cluster"]),
        (CLUSTERS, ["West_1", "east", "in-cluster"]),
        ([cluster("hub", server=LOCAL)], ["hub"]),
        ([cluster("hub", server=LOCAL, annotations=RETIRING)], []),
        ([cluster("old", annotations=RETIRING)], ["in-cluster"]),
        ([cluster("old", deletionTimestamp="2024-01-01T00:00:00Z")], ["old", "in-cluster"]),
        ([secret("repo", {"server": "x"}, {"argocd.argoproj.io/secret-type": "repository"})], ["in-cluster"]),
    ],
)
async def test_which_clusters_are_generated(sets, given, expected):
    assert (
        await sets.names("[clusters: {selector: {matchLabels: {}}}]", "{{ .name }}", given=given) == expected
    )


@one_loop
async def test_a_broken_cluster_secret_is_an_error_and_not_one_cluster_fewer(sets):
    broken = cluster("east", server=" ")
    message = await sets.error("[clusters: {}]", given=[broken])
    assert message == "spec.generators[0].clusters: the cluster Secret east has no server"


@one_loop
async def test_a_flat_list_is_one_result(sets):
    generators = "[clusters: {flatList: true, values: {v: '<{{ .name }}>'}}]"
    name = "{{ range .clusters }}{{ .values.v }}{{ with .metadata }}{{ .labels.tier }}{{ end }}{{ end }}"
    assert await sets.names(generators, name, given=CLUSTERS) == ["<West_1>prod<east>test<in-cluster>"]


@one_loop
async def test_selectors_see_flat_parameters_at_every_level(sets):
    generators = """
    - selector: {matchExpressions: [{key: size, operator: NotIn, values: ["2"]}]}
      matrix:
        generators:
        - clusters: {}
          selector: {matchLabels: {server: "https://east.example.com", metadata.labels.tier: test}}
        - list: {elements: [{size: 1, a: [{b: true}]}, {size: 2, a: [{b: true}]}, {size: 3}]}
          selector: {matchLabels: {a.0.b: "true"}}
    """
    assert await sets.names(generators, "{{ .name }}-{{ .size }}", given=CLUSTERS) == ["east-1"]


@one_loop
async def test_a_matrix_fills_in_its_second_child_and_the_first_wins(sets):
    generators = """
    - matrix:
        generators:
        - list: {elements: [{m: {a: 1}, apps: [{app: x}, {app: z, m: {a: 2, b: 3}}]}, {m: {}, apps: []}]}
        - list: {elementsYaml: "{{ toJson .apps }}"}
    """
    assert await sets.names(generators, "{{ .app }} {{ .m }}") == ["x map[a:1]", "z map[a:1 b:3]"]


@one_loop
@pytest.mark.parametrize("dot", [".", ""])
async def test_values_of_a_second_child_see_only_its_own_parameters(sets, dot):
    generators = """
    - matrix:
        generators:
        - list: {elements: [{want: test}, {want: prod}]}
        - clusters:
            selector: {matchLabels: {tier: "{{ .want }}"}}
            values: {outer: "{{ .want }}", both: "{{ .want }}/{{ .name }}"}
    """.replace("{{ .", "{{ " + dot)
    name = "{{ .values.outer }} {{ .values.both }}".replace("{{ .", "{{ " + dot)
    found = await sets.generate(generators, name, go=bool(dot), given=CLUSTERS)
    missing = "<no value>" if dot else "{{ want }}"
    names = [each["metadata"]["name"] for each in found.applications]
    assert names == [f"{missing} {missing}/east", f"{missing} {missing}/West_1"]
    assert "values lacks a parameter; it cannot see those of the first child" in found.warnings[0]


@one_loop
async def test_a_legacy_matrix_refuses_a_clash(sets):
    generators = "[matrix: {generators: [list: {elements: [{a: x}]}, list: {elements: [{a: %s}]}]}]"
    assert await sets.names(generators % "x", "{{a}}", go=False) == ["x"]
    assert "matrix: its two generators give different values for a" in await sets.error(
        generators % "z", go=False
    )


@one_loop
async def test_a_merge_overrides_by_key_and_discards_what_matches_nothing(sets):
    generators = """
    - merge:
        mergeKeys: [%s]
        generators:
        - clusters: {values: {size: small, keep: kept}}
        - clusters: {selector: {matchLabels: {tier: prod}}, values: {size: large}}
        - matrix:
            generators:
            - list: {elements: [{name: east}, {name: unknown}]}
            - list: {elements: [{values: {size: medium}}]}
    """
    expected = ["West_1 large kept", "east medium kept", "in-cluster small kept"]
    name = "{{.name}} {{.values.size}} {{.values.keep}}"
    assert await sets.names(generators % "name", name, given=CLUSTERS) == expected
    legacy = name.replace("{{.", "{{")
    assert await sets.names(generators % "name", legacy, go=False, given=CLUSTERS) == expected
    assert await sets.error(generators % "values.keep", given=CLUSTERS) == (
        "spec.generators[0].merge: generators[0] gives more than one result"
        ' with the mergeKeys {"values.keep":null};'
        " with Go templates, a key names a parameter at the top level"
    )


@one_loop
async def test_clashing_overrides_of_a_shared_map_each_stand_with_a_warning(sets):
    generators = """
    - merge:
        mergeKeys: [env]
        generators:
        - matrix: {generators: [list: {elements: [m: {k: v}]}, list: {elements: [env: a, env: b, env: c]}]}
        - list: {elements: [{env: a, m: {k: one}}, {env: b, m: {k: two}}]}
    """
    found = await sets.generate(generators, "{{ .m.k }}")
    assert [each["metadata"]["name"] for each in found.applications] == ["one", "two", "two"]
    assert "an override also changes other results" in found.warnings[0]


@one_loop
async def test_of_two_secrets_for_one_cluster_the_one_that_stays_counts(sets):
    staying, going = (
        cluster("east", {"copy": "new"}),
        cluster("east", deletionTimestamp="2024-01-01T00:00:00Z"),
    )
    for name in ("a", "z"):
        given = [staying, going | {"metadata": going["metadata"] | {"name": name}}]
        assert await sets.names("[clusters: {}]", "{{ .metadata.labels.copy }}", given=given) == [
            "new",
            "<no value>",
        ]


@one_loop
async def test_a_matrix_stops_at_the_limit(sets):
    side = {"list": {"elements": [{"n": n} for n in range(1000)]}}
    message = await sets.error([{"matrix": {"generators": [side, side]}}])
    assert message == "spec.generators[0].matrix: gives more than 10,000 sets of parameters"


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("clusterDecisionResource: {}", ".clusterDecisionResource is not supported"),
        ("clusterDecisionResource: {}", ".clusterDecisionResource is not supported"),
        ("cluster: {}", ".cluster is not known; did you mean clusters?"),
        ("clusters: null", " holds no generator"),
        (
            "matrix: {generators: [{clusters: {}, list: {elements: []}}, clusters: {}]}",
            ".matrix.generators[0] holds list and clusters",
        ),
        ("clusters: []", ".clusters must be a map"),
        ("clusters: {selecter: {}}", ".clusters.selecter is not known; did you mean selector?"),
        ("clusters: {selector: {tier: prod}}", ".clusters.selector.tier is not known"),
        ("clusters: {selector: {matchLabels: {a: true}}}", ".clusters.selector.matchLabels.a must be text"),
        ("clusters: {values: {a: 1}}", ".clusters.values.a must be text"),
        ("clusters: {template: {metadata: {label: {}}}}", ".clusters.template.metadata.label is not known"),
        (
            "{clusters: {}, selector: {matchExpressions: [{key: a, operator: in, values: [b]}]}}",
            ".selector.matchExpressions[0].operator must be one of In, NotIn",
        ),
        (
            "{clusters: {}, selector: {matchExpressions: [{key: a, operator: In}]}}",
            ".selector.matchExpressions[0].values must not be empty",
        ),
        ("list: {}", ".list.elements is required"),
        ("list: {elements: [a]}", ".list.elements[0] must be a map"),
        ("git: {repoURL: a}", ".git.directories or files is required"),
        ("git: {repoURL: a, targetRevision: b}", ".git.targetRevision is not known; did you mean revision?"),
        ("matrix: {generators: [clusters: {}]}", ".matrix.generators must hold exactly two"),
        (
            "matrix: {generators: [list: {elements: []}, clusterDecisionResource: {}]}",
            ".matrix.generators[1].clusterDecisionResource is not supported",
        ),
        ("merge: {generators: [clusters: {}, clusters: {}]}", ".merge.mergeKeys must name"),
        ("plugin: {}", ".plugin.configMapRef.name is required"),
        ("pullRequest: {}", ".pullRequest.github, gitlab or gitea is required"),
        ("pullRequest: {bitbucket: {}}", ".pullRequest.bitbucket is not supported"),
        ("pullRequest: {github: {owner: a}}", ".pullRequest.github.repo is required"),
        (
            "pullRequest: {gitlab: {project: a, pullRequestState: open}}",
            ".pullRequest.gitlab.pullRequestState must be one of opened",
        ),
    ],
)
def test_a_faulty_generator_is_named(entry, problem):
    (found,), _ = check(appset([load(entry)]))
    assert found.startswith(f"spec.generators[0]{problem}")


def test_nesting_ends_after_one_level_and_nested_templates_are_reported():
    entry = {"clusters": {"template": {"spec": {"project": "p"}}}}
    for _ in range(2):
        entry = {"matrix": {"generators": [{"clusters": {}}, entry]}}
    problems, (warning,) = check(appset([entry]))
    assert (problems, "clusters.template has no effect" in warning) == ([], True)
    (problem,), _ = check(appset([{"matrix": {"generators": [{"clusters": {}}, entry]}}]))
    assert "nested too deeply" in problem


@pytest.mark.parametrize(
    ("generators", "seconds"),
    [
        ("[list: {}, clusters: {}]", None),
        ("[plugin: {}, pullRequest: {}]", 1800),
        ("[plugin: {}, matrix: {generators: [git: {}]}]", 180),
        ("[git: {}, plugin: {requeueAfterSeconds: 20}]", 20),
        ("[git: {requeueAfterSeconds: 0}]", None),
    ],
)
def test_the_shortest_poll_wins(generators, seconds):
    assert tree.poll_seconds({"generators": load(generators)}) == seconds
