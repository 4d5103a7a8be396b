"""Sources made up from a seed."""

import json
from random import Random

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
from parity.rendering.renderer import Case

_FOLDERS = ("", "", "a/", "a/b/", "a-b/", "B/", "z/", ".h/")
_STEMS = ("a", "b", "m", "Z", "a.b", "10", "9")
_WORDS = (
    *(
        "x",
        "1",
        "1.10",
        "true",
        "null",
        "no",
        "a,b",
        "{a,b}",
        "a b",
        "a=b",
        "",
        "\u00e9",
        "$$",
        "$NONE",
        "a$",
    ),
    *(
        "$ARGOCD_APP_NAME",
        "${ARGOCD_APP_NAMESPACE}x",
        "$ARGOCD_APP_REVISION_SHORT",
        "$ARGOCD_APP_SOURCE_PATH",
    ),
)
_LABELS = ("x", "1", "true", "$ARGOCD_APP_NAMESPACE", "${ARGOCD_APP_REVISION_SHORT_8}")
_PATTERNS = (
    *("*", "*.yaml", "*.{json,yml}", "a*", "a/*", "*/b/*", "**/*.yaml", "{a,z}/*", "?.*", "[a-m].*", "[!a]*"),
    *("{*.jsonnet,B/*}", "a.yaml", "{a.yaml, b.yaml}"),
)
_VALUE_FILES = (
    *("v/*.yaml", "v/**/*.yaml", "v/*/*.yaml", "v/**/[a-m].yaml", "v/{z,a}/*.yaml", "v/**/{m,a}.yaml"),
    *("v/a/**/*.yaml", "v/?.yaml", "v/**/*.{yaml,yml}", "v/*/{m,a,b}.yaml", "v/{a,z}/**/*.yaml", "none.yaml"),
)


def generated(seed):
    dice = _Dice(seed)
    if dice.random() < 0.7:
        files, source = dice.source("@folder", has_ref=False)
        return Case(files, source)
    files, sources = {}, [{"ref": "values"}]
    for path in ("one", "two"):
        made, source = dice.source(f"@folder/{path}", has_ref=True)
        files |= within(path, made)
        sources.append(source | {"path": path})
    dice.shuffle(sources)
    return Case(files, sources)


class _Dice(Random):
    def source(self, folder, has_ref):
        """Its files, and its options. Some of the options are in override files."""
        block, make = self.choice(
            [("directory", self.directory), ("helm", self.helm), ("kustomize", self.kustomize)]
        )
        files, options = make(folder, has_ref)
        for name in self.some([".argocd-source.yaml", ".argocd-source-@app.yaml"], 0.25):
            # Argo CD looks for a $ref before it reads these files, and they cannot name the case's folder.
            changes = {key: value for key, value in options().items() if "@folder" not in json.dumps(value)}
            files[name] = [
                {
                    block: {
                        self.choice([key, key, key, key.lower(), key.upper()]): value
                        for key, value in changes.items()
                    }
                }
            ]
        stated = options()
        return files, {block: stated} if stated else {}

    def some(self, items, chance=0.4):
        return [item for item in items if self.random() < chance]

    def options(self, **all_options):
        return dict(self.some(all_options.items()))

    def few(self, make):
        return [make() for _ in range(self.randint(1, 3))]

    def values(self, depth=0):
        def value():
            if depth < 2 and self.random() < 0.4:
                return self.values(depth + 1)
            return self.choice([None, 1, 2.5, True, [], [1, "a"], self.choice(_WORDS)])

        return {key: value() for key in self.some(["a", "b", "c"], 0.6)}

    def directory(self, *_):
        program = "function(t='none') [null, %s]"
        files = {}
        for index in range(8):
            name = f"o{index}"
            contents = {
                "yaml": as_yaml(name),
                "yml": f"---\n{as_yaml(name)}---\n",
                "json": as_json(name),
                "jsonnet": program % as_jsonnet(name, "{t: std.toString(t)}"),
                "txt": as_yaml(name),
            }
            suffix = self.choice([*contents, "yaml"])
            files[f"{self.choice(_FOLDERS)}{self.choice(_STEMS)}.{suffix}"] = contents[suffix]

        def argument():
            code = {"name": "t", "value": self.choice(["1 + 1", "['$ARGOCD_APP_NAME']"]), "code": True}
            return self.choice([code, {"name": "t", "value": self.choice(_WORDS) or "x", "code": False}])

        return (
            files,
            lambda: (
                self.options(
                    include=self.choice(_PATTERNS),
                    exclude=self.choice(_PATTERNS),
                    jsonnet={"tlas": self.few(argument)},
                )
                | {"recurse": self.random() < 0.8}
            ),
        )

    def helm(self, folder, has_ref):
        paths = [f"v/{self.choice(_FOLDERS)}{self.choice(_STEMS)}.yaml" for _ in range(8)]
        files = chart() | {
            "values.yaml": [self.values() | {"sub": self.values()}],
            "crds/a.yaml": as_yaml("crd"),
        }
        files |= within("charts/sub", chart("sub") | {"values.yaml": [self.values()]})
        # Each file leaves its name under several keys, so that the result shows their order.
        files |= {path: [self.values() | dict.fromkeys(self.sample("jklmop", 3), path)] for path in paths}

        def place(path):
            return self.choice(["", "./", f"/{folder}/", *[f"$values/{folder}/"] * has_ref]) + path

        def setting():
            name = self.choice(["p", "q", "r.s", "sub.t", "u[0]"])
            return parameter(name, self.choice(_WORDS), self.random() < 0.4)

        return (
            files,
            lambda: (
                self.options(
                    valueFiles=self.few(lambda: place(self.choice([*paths, *_VALUE_FILES]))),
                    values=json.dumps(self.values()),
                    valuesObject=self.values() | {"sub": self.values()},
                    parameters=self.few(setting),
                    fileParameters=[{"name": self.choice("pf"), "path": place(paths[0])}],
                    releaseName=self.choice(["r", "r.s"]),
                    namespace="there",
                    kubeVersion=self.choice(["1.30", "v1.31.2", "1.29.1-gke.1"]),
                    skipCrds=True,
                )
                | {"ignoreMissingValueFiles": self.random() < 0.9}
            ),
        )

    def kustomize(self, *_):
        own = self.options(
            namePrefix="own-",
            namespace="own",
            labels=[{"pairs": {"team": "own"}}],
            commonAnnotations={"note": "own"},
            images=[{"name": "web", "newName": "mirror/web", "newTag": "0"}],
            replicas=[{"name": "web", "count": 9}],
            components=["parts/a"],
            patches=[patch("minReadySeconds", 1)],
        )
        files = kustomization(**own) | within("parts/a", component("a")) | within("parts/b", component("b"))
        images = ["web:2", "web=other", "web=*:3", "r.test/log=log:$ARGOCD_APP_REVISION_SHORT", "none:1"]
        switches = (
            "forceCommonLabels",
            "labelWithoutSelector",
            "commonAnnotationsEnvsubst",
            "forceCommonAnnotations",
        )
        return files, lambda: self.options(
            namePrefix="p-",
            nameSuffix="-1",
            namespace="there",
            images=self.few(lambda: self.choice(images)),
            replicas=[{"name": "web", "count": self.choice([0, 2, "3"])}],
            commonLabels={self.choice(["team", "tier"]): self.choice(_LABELS)},
            commonAnnotations={self.choice(["note", "link", "why"]): self.choice(_WORDS)},
            components=self.few(lambda: self.choice(["parts/a", "parts/b", "parts/*"])),
            ignoreMissingComponents=True,
            patches=self.few(
                lambda: patch("minReadySeconds", self.randrange(9), **self.options(name="other"))
            ),
            **dict.fromkeys(switches, True),
        )
