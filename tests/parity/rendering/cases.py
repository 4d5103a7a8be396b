"""Sources in git on which the two tools must agree, by kind."""

from parity.rendering.pieces import (
    as_json,
    as_jsonnet,
    as_yaml,
    chart,
    component,
    kustomization,
    parameter,
    patch,
    within,
)
from parity.rendering.renderer import REFUSED, Case
from support.repositories import Link, config_map

A = {"a.yaml": as_yaml("a")}
TREE = A | {
    "b.json": as_json("b"),
    "c.txt": as_yaml("c"),
    "deep/d.yml": as_yaml("d"),
    "deep/er/e.yaml": as_yaml("e"),
    "f.YAML": as_yaml("f"),
    "values.yaml": "replicas: 2",
    "z.yaml": as_yaml("z"),
}
HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"
SCALARS = (
    "[yes, off, y, 0644, 0o644, 0x1a4, 089, 1e3, 1_000, 1000.0, 12:30, 2025-01-01, =, 123e4567, ~, 1.10]"
)
VARIABLES = (
    "$ARGOCD_APP_NAME ${ARGOCD_APP_NAMESPACE} $ARGOCD_APP_PROJECT_NAME $ARGOCD_APP_REVISION "
    "$ARGOCD_APP_REVISION_SHORT $ARGOCD_APP_REVISION_SHORT_8 $ARGOCD_APP_SOURCE_PATH "
    "$ARGOCD_APP_SOURCE_REPO_URL $ARGOCD_APP_SOURCE_TARGET_REVISION "
    "$KUBE_VERSION $HOME $$5 $1a ${} $ ${a{b} ${c $"
)


def directory(**options):
    return {"directory": options}


def jsonnet(**options):
    return directory(jsonnet=options)


def helm(**options):
    return {"helm": options}


def kustomize(**options):
    return {"kustomize": options}


def listing(*items, kind="List"):
    return [{"apiVersion": "v1", "kind": kind, "items": list(items) or None}]


DIRECTORIES = {
    "flat": Case(TREE, {}, "a b z"),
    "recurse": Case(TREE, directory(recurse=True), "a b d e z"),
    "star-crosses-slashes": Case(TREE, directory(recurse=True, include="deep/*"), "d e"),
    "two-stars-need-a-slash": Case(TREE, directory(recurse=True, include="**/*.yaml"), "e"),
    "braces": Case(TREE, directory(recurse=True, include="{*.y{a,}ml,b.*}", exclude="*/er/*"), "a b d z"),
    "space-in-include": Case(TREE, directory(include="{a.yaml, z.yaml}"), "a"),
    "space-in-exclude": Case(TREE, directory(exclude="{a.yaml, z.yaml}"), "b z"),
    "newline-in-exclude": Case(TREE, directory(exclude="a.yaml\n"), "a b z"),
    "classes": Case(TREE, directory(include="[!a].*", exclude="[x-z].yaml"), "b"),
    "backslash": Case(TREE, directory(exclude=r"a\.yaml"), "b z"),
    "dot-slash": Case(TREE, directory(exclude="./a.yaml"), "a b z"),
    "hidden": Case({".a.yaml": as_yaml("a"), ".b/b.yaml": as_yaml("b")}, directory(recurse=True), "a b"),
    "links": Case(
        {"in/a.yaml": Link("../a.yaml"), "in/gone.yaml": Link("none"), "in/up": Link("../deep"), **TREE},
        {"path": "in", **directory(recurse=True)},
        "a",
    ),
    "marker": Case(A | {"b.yaml": f"# +argocd:skip-file-rendering\n{as_yaml('b')}"}, {}, "a"),
    "no-manifests": Case(A | {"b.yaml": "", "c.yaml": "# none", "d.yaml": "{{ x", "e.yaml": "[1]"}, {}, "a"),
    "broken": Case(A | {"b.yaml": f"{HEAD}data: {{"}, {}, REFUSED),
    "values-after-a-manifest": Case({"a.yaml": f"{HEAD}---\nreplicas: 2"}, {}, REFUSED),
    "values-before-a-manifest": Case({"a.yaml": f"replicas: 2\n---\n{HEAD}"}, {}, REFUSED),
    "empty-documents": Case({"a.yaml": f"---\n# none\n---\nnull\n---\n{HEAD}--- # end\n"}, {}, "a"),
    "windows": Case(
        {
            "a.yaml": HEAD.replace("\n", "\r\n").encode("utf-8-sig"),
            "b.yaml": as_yaml("b").encode("utf-16"),
            "c.json": as_json("c").encode("utf-8-sig"),
        },
        {},
        "a b c",
    ),
    "scalars": Case({"a.yaml": f"{HEAD}x: {SCALARS}\nkeys: {{on: 1, 2: 2, k: 1, k: 2}}"}, {}, "a"),
    "anchors": Case({"a.yaml": f"{HEAD}x: &x {{a: 1, b: 1}}\nz: {{a: 2, <<: *x, b: 2}}"}, {}, "a"),
    "lists": Case(
        {"a.yaml": listing(config_map("a"), config_map("b")), "b.yaml": listing(kind="ConfigMapList")},
        {},
        "a b",
    ),
    "json-in-yaml": Case({"a.yaml": as_json("a") + as_json("b")}, {}, "a b"),
    "twice": Case({"a.yaml": as_yaml("a", k="1"), "b.yaml": as_yaml("a", k="2")}, {}, "a a"),
    "json-empty": Case(A | {"b.json": ""}, {}, REFUSED),
    "json-blank": Case(A | {"b.json": " \r\n"}, {}, REFUSED),
    "json-null": Case(A | {"b.json": "null"}, {}, REFUSED, reconciled=True),
    "json-no-object": Case(A | {"package.json": '{"name": "x"}'}, {}, REFUSED, reconciled=True),
    "json-array": Case({"a.json": f"[{as_json('a')}]"}, {}, REFUSED),
    "json-two-objects": Case({"a.json": as_json("a") + as_json("b")}, {}, REFUSED),
    "json-is-yaml": Case({"a.json": as_yaml("a")}, {}, REFUSED),
    "json-empty-excluded": Case(A | {"b.json": ""}, directory(exclude="b.json"), "a"),
    "path-missing": Case(A, {"path": "none"}, REFUSED),
    "path-is-a-file": Case(A, {"path": "a.yaml"}, REFUSED),
    "path-outside": Case(A, {"path": "../.."}, REFUSED),
}

JSONNET = {
    "null-file": Case(A | {"b.jsonnet": f"if false then {as_jsonnet('b')}"}, {}, "a"),
    "null-item": Case({"a.jsonnet": f"[null, {as_jsonnet('a')}, if false then {{}}]"}, {}, "a"),
    "empty-list": Case(A | {"b.jsonnet": "[]"}, {}, "a"),
    "empty-object": Case(A | {"b.jsonnet": "{}"}, {}, REFUSED),
    "empty-file": Case(A | {"b.jsonnet": ""}, {}, REFUSED),
    "nested-list": Case({"a.jsonnet": f"[[{as_jsonnet('a')}]]"}, {}, REFUSED),
    "list-kind": Case(
        {"a.jsonnet": f"{{apiVersion: 'v1', kind: 'List', items: [{as_jsonnet('a')}]}}"}, {}, "a"
    ),
    "numbers": Case({"a.jsonnet": as_jsonnet("a", "{a: 1e3, b: 0.1, c: 4 / 2, d: null, e: 1e15}")}, {}, "a"),
    "variables": Case(
        {"a.jsonnet": "function(t, c) " + as_jsonnet("a", "{e: std.extVar('e'), t: t, c: c}")},
        jsonnet(
            extVars=[{"name": "e", "value": VARIABLES}],
            tlas=[{"name": "t", "value": "1 + 1"}, {"name": "c", "value": "1 + 1", "code": True}],
        ),
        "a",
    ),
    "variable-twice": Case(
        {"a.jsonnet": as_jsonnet("a", "{e: std.extVar('e')}")},
        jsonnet(extVars=[{"name": "e", "value": "1", "code": True}, {"name": "e", "value": "2"}]),
        "a",
    ),
    "libraries": Case(
        {
            "a.jsonnet": as_jsonnet("a", "{l: import 'l.libsonnet'}"),
            "x/l.libsonnet": "1",
            "y/l.libsonnet": "2",
        },
        jsonnet(libs=["@folder/x", "/@folder/y"]),
        "a",
    ),
}

LAYERS = chart() | {
    "values.yaml": "{a: 0, b: 0, c: 0, d: 0, e: 0}",
    "one.yaml": "{b: 1, c: 1, d: 1, e: 1, last: one}",
    "two.yaml": "{c: 2, d: 2, e: 2, last: two}",
    "env/a.yaml": "name: a",
    "env/m/m.yaml": "name: m",
    "env/z.yaml": "name: z",
    "note": "text, and more\n",
}
SUBCHART = within("charts/sub", chart("sub") | {"values.yaml": "limits: {cpu: 1, memory: 2, none: null}"})
TEST = [config_map("test") | {"metadata": {"name": "test", "annotations": {"helm.sh/hook": "test"}}}]
EXTRAS = chart() | {"crds/a.yaml": as_yaml("crd"), "templates/test.yaml": TEST}
APIS = {
    "templates/apis.yaml": HEAD + "data: {apis: {{ .Capabilities.APIVersions | sortAlpha | uniq | quote }}}"
}
SCHEMA = chart() | {"values.schema.json": '{"required": ["absent"]}'}
LOCAL = {"name": "common", "version": "1.0.0", "repository": "file://../common"}

HELM = {
    "nulls": Case(
        chart() | SUBCHART | {"values.yaml": "{a: null, sub: {limits: {cpu: null}}}"}, {}, "sub app"
    ),
    "capabilities": Case(chart() | APIS, {}, "a app"),
    "own-capabilities": Case(chart() | APIS, helm(kubeVersion="1.29.3+k3s1", apiVersions=["x/v1"]), "a app"),
    "precedence": Case(
        LAYERS,
        helm(
            valueFiles=["one.yaml", "/@folder/two.yaml"],
            values="replaced: true",
            valuesObject={"d": 3, "e": 3, "a": None},
            parameters=[parameter("e", "4"), parameter("f", "4")],
            fileParameters=[{"name": "f", "path": "note"}],
        ),
        "app",
    ),
    "forced-string-wins": Case(
        chart(), helm(parameters=[parameter("name", "a", True), parameter("name", "b")]), "a"
    ),
    "parameters": Case(
        chart(),
        helm(
            parameters=[
                *map(parameter, "abcdefg", ["{x,y}", r"x,y\,z", "null", "007", "true", "", VARIABLES]),
                parameter(r"h\.i.j[1]", "1", True),
            ]
        ),
        "app",
    ),
    "space-in-parameter": Case(chart(), helm(parameters=[parameter("name ", "a")]), "app"),
    "odd-values": Case(
        chart(),
        helm(valuesObject={"a": "x\x85y\u2028 z", "on": "no", "n": [2**53, 1e-7]}),
        "app",
    ),
    "file-twice": Case(LAYERS, helm(valueFiles=["env/a.yaml", "env/z.yaml", "./env/a.yaml"]), "z"),
    "folders-come-last": Case(LAYERS, helm(valueFiles=["env/**/*.yaml"]), "m"),
    "braces-sort-by-path": Case(LAYERS, helm(valueFiles=["env/**/{m,z}.yaml"]), "z"),
    "named-file-keeps-its-place": Case(LAYERS, helm(valueFiles=["env/z.yaml", "env/*.yaml"]), "a"),
    "braces-in-a-pattern": Case(LAYERS, helm(valueFiles=["e*/{z,a}.yaml"]), "z"),
    "braces-alone": Case(LAYERS, helm(valueFiles=["env/{z,a}.yaml"], ignoreMissingValueFiles=True), "app"),
    "negated-class": Case(LAYERS, helm(valueFiles=["env/[^z].yaml"]), "a"),
    "pattern-through-a-link": Case(LAYERS | {"x/l": Link("../env")}, helm(valueFiles=["x/*/a.yaml"]), "a"),
    "pattern-finds-nothing": Case(LAYERS, helm(valueFiles=["none/*.yaml"]), REFUSED),
    "file-missing": Case(LAYERS, helm(valueFiles=["none.yaml"]), REFUSED),
    "files-optional": Case(
        LAYERS, helm(valueFiles=["none.yaml", "none/*", "env/a.yaml "], ignoreMissingValueFiles=True), "app"
    ),
    "file-outside": Case(LAYERS, helm(valueFiles=["../../a.yaml"], ignoreMissingValueFiles=True), REFUSED),
    "file-by-variable": Case(
        chart() | {"store.yaml": "name: a"}, helm(valueFiles=["$ARGOCD_APP_NAMESPACE.yaml"]), "a"
    ),
    "ref-in-the-only-source": Case(LAYERS, helm(valueFiles=["$values/@folder/env/a.yaml"]), "a"),
    "release": Case(chart(), helm(releaseName="other", namespace="there", version="v3"), "app"),
    "release-invalid": Case(chart(), helm(releaseName="Not_Valid"), REFUSED),
    "helm-2": Case(chart(), helm(version="v2"), REFUSED),
    "extras": Case(EXTRAS, {}, "crd app test"),
    "extras-skipped": Case(EXTRAS, helm(skipCrds=True, skipTests=True), "app"),
    "schema": Case(SCHEMA, {}, REFUSED),
    "schema-skipped": Case(SCHEMA, helm(skipSchemaValidation=True), "app"),
    "lookup": Case(
        chart() | {"templates/a.yaml": HEAD + 'data: {n: "{{ len (lookup "v1" "Namespace" "" "") }}"}'},
        {},
        "a app",
    ),
    "local-dependency": Case(
        within("app", chart("app", LOCAL, LOCAL | {"alias": "again"})) | within("common", chart("common")),
        {"path": "app"},
        "again common app",
    ),
    "requirements": Case(
        within("app", chart(apiVersion="v1") | {"requirements.yaml": [{"dependencies": [LOCAL]}]})
        | within("common", chart("common")),
        {"path": "app"},
        "common app",
    ),
    "dependency-missing": Case(chart("app", {"name": "none", "version": "1.0.0"}), {}, REFUSED),
}

PARTS = within("parts/a", component("a")) | within("parts/b", component("b"))
INFLATED = within("charts/app", chart() | APIS | {"values.yaml": "{a: null}"})

KUSTOMIZE = {
    "options": Case(
        kustomization(namePrefix="old-", images=[{"name": "web", "newName": "mirror/web"}]),
        kustomize(
            namePrefix="new-",
            nameSuffix="-x",
            namespace="there",
            images=["web:$ARGOCD_APP_REVISION_SHORT", f"r.test/log=other@sha256:{'0' * 64}"],
            replicas=[{"name": "web", "count": "3"}],
            commonLabels={"owner": "$ARGOCD_APP_NAME"},
            commonAnnotations={"link": "a:b,c $ARGOCD_APP_NAME", "quoted": '"q"'},
        ),
        "new-web-x",
    ),
    "annotations-expanded": Case(
        kustomization(), kustomize(commonAnnotations={"a": VARIABLES}, commonAnnotationsEnvsubst=True), "web"
    ),
    "label-taken": Case(kustomization(commonLabels={"a": "1"}), kustomize(commonLabels={"a": "2"}), REFUSED),
    "patches": Case(
        kustomization(patches=[patch("replicas", 1)]),
        kustomize(patches=[patch("replicas", 2), patch("paused", True, name="other")]),
        "web",
    ),
    "component-twice": Case(
        kustomization(components=["parts/a"]) | PARTS,
        kustomize(components=["parts/a", "parts/b", "parts/b"]),
        "a b web",
    ),
    "component-spelt-otherwise": Case(
        kustomization(components=["parts/a"]) | PARTS, kustomize(components=["./parts/a"])
    ),
    "component-pattern": Case(
        kustomization(components=["parts/b"]) | PARTS, kustomize(components=["parts/*"]), "a b web"
    ),
    "component-missing": Case(kustomization(), kustomize(components=["none"]), REFUSED),
    "components-optional": Case(
        kustomization() | PARTS,
        kustomize(
            components=["none", "parts/a", "parts/*", "https://127.0.0.1:1/a/b.git//c"],
            ignoreMissingComponents=True,
        ),
        "a web",
    ),
    "generator": Case(
        kustomization(configMapGenerator=[{"name": "c", "envs": ["env"]}]) | {"env": "A=1\nARGOCD_APP_NAME\n"}
    ),
    "file-outside": Case({"in/kustomization.yaml": "resources: [../a.yaml]", **A}, {"path": "in"}, REFUSED),
    "empty": Case({"kustomization.yaml": ""}, {}, REFUSED),
    "no-resources": Case({"kustomization.yaml": "resources: []"}),
    "charts-not-enabled": Case(kustomization(helmCharts=[{"name": "app"}]) | INFLATED, {}, REFUSED),
}

BUILD_OPTIONS = {"kustomize.buildOptions": "--enable-helm --load-restrictor LoadRestrictionsNone"}
WITH_BUILD_OPTIONS = {
    "charts": Case(
        kustomization(helmCharts=[{"name": "app", "releaseName": "r"}]) | INFLATED, {}, "a app web"
    ),
    "charts-in-a-base": Case(
        {"kustomization.yaml": "resources: [base]"}
        | within("base", kustomization(helmCharts=[{"name": "app", "releaseName": "r"}]) | INFLATED),
        kustomize(kubeVersion="v1.29.1-eks-1", apiVersions=["x/v1"]),
        "a app web",
    ),
    "file-outside": Case({"in/kustomization.yaml": "resources: [../a.yaml]", **A}, {"path": "in"}, "a"),
}

SHARED, OWN = ".argocd-source.yaml", ".argocd-source-@app.yaml"
TYPES_AND_OVERRIDES = {
    "kustomization-beats-chart": Case(kustomization() | chart(), {}, "web"),
    "block-beats-files": Case(kustomization() | chart(), helm(releaseName="r"), "app"),
    "directory-block": Case(kustomization(), directory(exclude="kustomization.yaml"), "web"),
    "two-blocks": Case(chart(), helm(releaseName="r") | directory(recurse=True), REFUSED),
    "idle-blocks": Case(
        chart(), directory(recurse=False) | kustomize(labelWithoutSelector=True), "app", reconciled=True
    ),
    "own-file-is-last": Case(
        chart() | {SHARED: "helm: {values: 'name: a', releaseName: r}", OWN: "helm: {values: 'name: b'}"},
        helm(values="name: c", namespace="there"),
        "b",
    ),
    "cannot-move": Case(TREE | {SHARED: "{path: deep, Path: deep, targetRevision: none}"}, {}, "a b z"),
    "null-removes-nothing": Case(
        TREE | {SHARED: "directory: {exclude: null}"}, directory(exclude="a.*"), "b z"
    ),
    "blank-removes": Case(TREE | {SHARED: "directory: {exclude: ''}"}, directory(exclude="a.*"), "a b z"),
    "values-are-patched": Case(
        chart() | {SHARED: "helm: {valuesObject: {a: null, b: {c: 2, e: null}, Name: x, l: [{m: 1}]}}"},
        helm(valuesObject={"a": 1, "b": {"c": 1, "d": 1}, "k": None, "l": [{"n": 1}, 2]}),
        "app",
    ),
    "image-updater": Case(
        chart() | {OWN: "helm: {parameters: [{name: tag, value: '123', forcestring: true}]}"}, {}, "app"
    ),
    "item-starts-from-the-old": Case(
        chart() | {SHARED: "helm: {parameters: [{name: b, value: '2'}]}"},
        helm(parameters=[parameter("a", "1", True), parameter("c", "3")]),
        "app",
    ),
    "labels-add-up": Case(
        kustomization() | {SHARED: "kustomize: {commonLabels: {Name: b, a: null}, images: ['web:3']}"},
        kustomize(commonLabels={"a": "a"}, images=["web:2", "r.test/log:2"]),
        "web",
    ),
    "empty-block-counts": Case(kustomization() | chart() | {SHARED: "helm: {}"}, {}, "app"),
    "other-block": Case(chart() | {SHARED: "kustomize: {namePrefix: a}"}, helm(releaseName="r"), REFUSED),
    "wrong-type": Case(chart() | {SHARED: "helm: {parameters: [{name: a, value: 1}]}"}, {}, REFUSED),
}

VALUES = {"ref": "values"}
SEVERAL_SOURCES = {
    "in-order": Case(TREE, [{"path": "deep"}, {}, {"path": "deep"}], "d a b z d"),
    "ref": Case(
        LAYERS,
        [
            helm(
                valueFiles=["$values/@folder/env/*.yaml", "$values/@folder/one.yaml"],
                fileParameters=[{"name": "f", "path": "$values/@folder/note"}],
            ),
            VALUES,
        ],
        "z",
    ),
    "ref-with-a-path": Case(
        within("app", chart()) | A | {"v.yaml": "name: v"},
        [VALUES | {"path": "."}, {"path": "app", **helm(valueFiles=["$values/@folder/v.yaml"])}],
        "a v",
    ),
    "ref-unknown": Case(
        LAYERS, [helm(valueFiles=["$other/a.yaml"], ignoreMissingValueFiles=True), VALUES], REFUSED
    ),
    "ref-twice": Case(A, [{}, VALUES, VALUES], REFUSED),
    "ref-misnamed": Case(A, [{}, {"ref": "a.b"}], REFUSED),
}
