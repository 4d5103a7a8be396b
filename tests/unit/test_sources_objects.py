"""Lists, and what each object must get right."""

import json
import random

import pytest

from ebbtide.model.errors import InputError
from ebbtide.sources import ChartSettings, read

CONFIG = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
SECRET = CONFIG.replace("ConfigMap", "Secret")


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        (tmp_path / "f").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(["f"], ChartSettings("app", "default"))

    return load


@pytest.fixture
def problems(load):
    def problems(text):
        with pytest.raises(InputError) as caught:
            load(text)
        return [str(problem) for problem in caught.value.problems]

    return problems


def test_lists_are_flattened_and_items_have_their_own_lines(load):
    found = load(
        "apiVersion: v1\nkind: List\nitems:\n"
        "- {apiVersion: v1, kind: Pod, metadata: {name: a}}\n"
        "- apiVersion: apps/v1\n  kind: DeploymentList\n  items:\n"
        "  - metadata: {name: b}\n"
        "  - {kind: Deployment, apiVersion: apps/v1, metadata: {name: c}}\n"
    )
    assert [(m.body["apiVersion"], m.body["kind"], m.origin.line) for m in found] == [
        ("v1", "Pod", 4),
        ("apps/v1", "Deployment", 8),
        ("apps/v1", "Deployment", 9),
    ]


def test_items_of_a_json_list_have_their_own_lines(load):
    items = [{"metadata": {"name": name}, "data": {"a": "\U0001f600"}} for name in "ab"]
    text = json.dumps({"apiVersion": "v1", "kind": "ConfigMapList", "items": items}, indent="\t")
    assert [manifest.origin.line for manifest in load(text)] == [5, 13]


@pytest.mark.parametrize("rest", ["", "items: []", "items: [10.0.0.0/8]", "items: [{metadata: {name: b}}]"])
def test_a_custom_kind_that_ends_in_list_is_an_object(load, rest):
    [manifest] = load(f"apiVersion: example.com/v1\nkind: AllowList\nmetadata: {{name: a}}\n{rest}")
    assert manifest.body["kind"] == "AllowList"


def test_nulls_mean_what_they_mean_to_kubectl(load):
    [manifest] = load(
        f"{SECRET}  namespace:\n  labels: {{a: }}\n  annotations:\ndata: {{b: }}\nstringData: {{c: }}"
    )
    assert manifest.body["metadata"] == {"name": "a", "labels": {"a": ""}}
    assert (manifest.body["data"], manifest.body["stringData"]) == ({"b": ""}, {"c": ""})


def test_base64_may_be_wrapped(load):
    assert load(f"{SECRET}data:\n  a: |\n    aGVs\n    bG8=\n")[0].body["data"] == {"a": "aGVsbG8="}


def test_odd_but_valid_objects_pass(load):
    assert load(CONFIG.replace("name", "generateName"))[0].body["metadata"] == {"generateName": "a"}
    assert load(CONFIG.replace("name: a", "name: 'system:a b'"))[0].body["metadata"]["name"] == "system:a b"
    assert load(SECRET.replace("v1", "example.com/v1") + "data: {a: 1}")[0].body["data"] == {"a": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("hunter2", "f:1: expected a Kubernetes object, found text"),
        (
            '// hunter2\n{"kind":"Secret"}',
            "f:1: expected a Kubernetes object, found text; neither YAML nor JSON",
        ),
        ("- a", "f:1: expected a Kubernetes object, found a list; put its items in a List"),
        ("replicas: 1", "f:1: not a Kubernetes object"),
        ("apiVersion: v1\nkind: List\nItems: []", "f:1: a List needs a list of items"),
        ("apiVersion: v1\nkind: List\nitems:\n- ~", "f:4: expected a Kubernetes object, found null"),
        ("apiVersion: v1\nkind: list\nitems: []", "f:2: list: write List, not list"),
        (CONFIG.replace("ConfigMap", "Config Map"), "f:2: Config Map/a: kind 'Config Map' holds more than"),
        ("apiVersion: v1\nkind: Pod", "f:1: Pod: metadata is missing"),
        ("apiVersion: v1\nkind: Pod\nmetadata: a", "f:3: Pod: metadata must be a mapping, not text"),
        (CONFIG.replace("kind", "Kind"), "f:2: a: kind is missing; write kind, not Kind"),
        (CONFIG.replace("apiVersion: v1", ""), "f:2: ConfigMap/a: apiVersion is missing"),
        (CONFIG.replace("v1", "a/b/v1"), "f:1: ConfigMap/a: apiVersion 'a/b/v1' is not of the form"),
        (CONFIG.replace("name: a", "namespace: a"), "f:3: ConfigMap: metadata.name is missing"),
        (
            CONFIG.replace("name: a", "name: 1"),
            "f:4: ConfigMap: metadata.name must be text, not a number; quote",
        ),
        (CONFIG.replace("name: a", "name: a/b"), "f:4: ConfigMap/a/b: metadata.name cannot"),
        (CONFIG.replace("name: a", 'name: "a\\e"'), "f:4: ConfigMap/'a\\x1b': metadata.name cannot"),
        (CONFIG + "  namespace: ..", "f:5: ConfigMap/a: metadata.namespace cannot"),
        (
            CONFIG + "  namespace: no",
            "f:5: ConfigMap/a: metadata.namespace must be text, not a boolean; quote",
        ),
        (CONFIG + "  labels: [a]", "f:5: ConfigMap/a: metadata.labels must be a mapping, not a list"),
        (
            CONFIG + "  labels:\n    b: true",
            "f:6: ConfigMap/a: label 'b' must be text, not a boolean; quote it",
        ),
        (
            CONFIG + "  annotations: {b: 1}",
            "f:5: ConfigMap/a: annotation 'b' must be text, not a number; quote",
        ),
        (CONFIG + CONFIG, "f:6: a second kind and metadata in one document"),
        (SECRET + "data: hunter2", "f:5: Secret/a: data must be a mapping, not text"),
        (SECRET + "data:\n  b: hunter2", "f:6: Secret/a: data key 'b' is not valid base64"),
        (SECRET + "data: {b: aGk= aGk=}", "f:5: Secret/a: data key 'b' is not valid base64"),
        (SECRET + "data: {b: 24682468}", "f:5: Secret/a: data key 'b' must be text, not a number; quote it"),
        (SECRET + "stringData: {b: [hunter2]}", "f:5: Secret/a: stringData key 'b' must be text, not a list"),
        (SECRET + "stringData: {b:hunter2}", "f:5: Secret/a: a key in stringData holds more than"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization", "f:1: this is for Kustomize"),
    ],
)
def test_one_clear_problem(problems, text, expected):
    [problem] = problems(text)
    assert problem.startswith(expected)
    assert "hunter2" not in problem
    assert "2468" not in problem


def test_every_problem_is_reported_in_the_order_of_the_file(problems):
    found = problems(f"{CONFIG}  labels:\n    b: 1\n    c: 2\n---\na: [\n---\n{CONFIG}---\n3")
    assert [problem.split()[0] for problem in found] == ["f:6:", "f:7:", "f:9:", "f:16:"]


def test_damaged_files_give_objects_or_problems_and_never_a_value(load):
    rng = random.Random(3)
    secret = {"metadata": {"name": "a", "labels": {"b": "c"}}, "stringData": {"d": "hunter2"}}
    samples = [
        f"{SECRET}  labels: &l {{b: c}}\n  annotations: {{<<: *l}}\nstringData:\n  d: hunter2\n---\n{CONFIG}",
        json.dumps({"apiVersion": "v1", "kind": "SecretList", "items": [secret]}, indent=1),
    ]
    damage = [*(bytes([byte]) for byte in b"\0\xff\t\n\r :-[]{}'\"\\*&!?%|#1,"), b"\n---", b"null", b""]
    outcomes = set()
    for _ in range(2000):
        data = bytearray(rng.choice(samples).encode())
        for _ in range(rng.randint(1, 2)):
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(3)] = rng.choice(damage)
        try:
            json.dumps([manifest.body for manifest in load(bytes(data))], allow_nan=False)
            outcomes.add("read")
        except InputError as error:
            assert all(problem.origin.line > 0 for problem in error.problems), data
            assert "hunter2" not in str(error), data
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}
