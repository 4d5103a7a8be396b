"""What generators read (clusters, a repository, a plugin and pull requests), and sets that read it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from support.installation import IN_CLUSTER
from support.repositories import Link, config_map
from support.sets import load, secret

FILES = {
    "apps/web/config.yaml": "app: web\nenv: prod\nreplicas: 3\nbig: 12345678\nsize: {cpu: 0.5, hot: yes}\n",
    "apps/web/deep/config.yaml": "app: deep\nenv: dev\nzones: [{name: a}, {name: b}]\nnone: null\nhole: {}\n",
    "apps/web-2/config.yaml": "- {app: one, env: dev}\n- {app: two, env: prod, path: own, values: {a: b}}\n",
    "apps/Big_Shop.v1/config.json": '{"app": "shop", "env": "prod", "n": 1.0, "s": "\\u00e9<&>"}',
    "apps/!x/README": "",
    "apps/.hidden/config.yaml": "app: hidden\nenv: dev\n",
    "linked": Link("apps/web"),
    "root.yaml": "app: root\n",
    "odd/empty.yaml": "",
    "odd/comment.yaml": "# Nothing.\n",
    "odd/none.yaml": "[]\n",
    "odd/two.yaml": "a: 1\n---\na: 2\n",
    "odd/windows.yaml": "\ufeffa: 1\r\nb: |\r\n  x\r\n  y\r\n",
    "odd/link.yaml": Link("../root.yaml"),
    "odd/scalars.yaml": "a: 010\nb: 0x1f\nc: 1_000\nd: 2024-01-02\ne: 1e3\nf: ~\non: off\n7: 1:30\ng: 1.10\n",
    "odd/anchors.yaml": "base: &b {x: 1}\nmore: {<<: *b, y: 2}\n",
    "rare/null-item.yaml": "- null\n- {a: b}\n",
    "rare/late.yaml": "---\n---\na: 2\n",
    "rare/twice.yaml": "a: 1\na: 2\n",
    "rare/text.yaml": "just text\n",
}
BRANCHES = (
    "fix/Login_page",
    "tâche-Größe-&-l'été@home",
    "функция/вход",
    "功能-登录",
    "δοκιμή\N{EN DASH}ログイン-한글",
    "renovate/" + "long-words-" * 6,
    "x" * 60,
)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_PLUGIN = [{"app": "p", "env": "prod", "n": 2000000, "deep": {"list": [1, {"a": True}], "none": None}}]


def cluster(secret_name, name, server, labels=None, annotations=None, **data):
    labels = {"argocd.argoproj.io/secret-type": "cluster", **(labels or {})}
    data |= {"name": name, "server": server, "config": "{}"}
    return secret(secret_name, data, labels, annotations=annotations or {})


def objects(api):
    """The clusters are never asked anything, as no Application deploys to them."""
    return [
        cluster("fleet-a", "Prod_EU.1", f"{api}/a/", {"env": "prod", "x.io/y": "1"}, {"zone": "eu"}),
        cluster("fleet-b", "staging", f"{api}/b", {"env": "dev"}, project="default"),
        cluster("fleet-c", "twin", f"{api}/c", {"env": "twin"}),
        cluster("fleet-d", "twin", f"{api}/c", {"env": "twin"}),
        cluster("fleet-e", "namesake", f"{api}/e", {"env": "same"}),
        cluster("fleet-f", "namesake", f"{api}/f", {"env": "same"}),
        cluster("fleet-g", "copied", f"{api}/g", {"env": "copied"}, {_LAST_APPLIED: '{"bearerToken": "t"}'}),
        secret("fleet", {"token": "t0ken"}, {"argocd.argoproj.io/secret-type": "scm-creds"}),
        config_map("fleet", baseUrl=api, token="$fleet:token"),
        config_map("fleet-silent", baseUrl=f"{api}/silent", token="$fleet:token"),
    ]


def _answer(path):
    if path == "/api/v1/getparams.execute":
        return {"output": {"parameters": _PLUGIN}}
    pulls = [(n, branch, ["preview", "b"][: n % 3]) for n, branch in enumerate(BRANCHES, 1)]
    if path.endswith("/repos/team/web/pulls"):
        return [
            {"number": n, "title": f"Try {n}", "user": {"login": "dev"}, "base": {"ref": "Release/1.0"}}
            | {"head": {"ref": branch, "sha": "0123456789"}, "labels": [{"name": each} for each in labels]}
            for n, branch, labels in pulls
        ]
    if path.endswith("/projects/7/merge_requests"):
        return [
            {"id": 90 + n, "iid": n, "title": f"Try {n}", "author": {"username": "dev"}, "sha": "abc"}
            | {"source_branch": branch, "target_branch": "main", "labels": labels}
            for n, branch, labels in pulls
        ]
    return {} if "/silent/" in path else None


@contextmanager
def serving():
    """The address of a plugin, GitHub and GitLab in one, and the path and headers of what it is asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append((self.path, self.headers))
            answer = _answer(self.path.partition("?")[0])
            self.send_response(404 if answer is None else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer or {}).encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


def cases(group):
    return load(Path(__file__).with_name("generators.yaml").read_text())[group]


def set_of(case, name="fleet"):
    """See the head of generators.yaml."""
    case = dict(case)
    go, show = not case.pop("legacy", False), case.pop("show", "{{ toJson . }}")
    metadata = {"name": "app", "annotations": {"shown": show}} | case.pop("metadata", {})
    spec = {
        "project": "default",
        "source": {"repoURL": "REPO", "path": "apps"},
        "destination": {"server": IN_CLUSTER},
    } | case.pop("spec", {})
    whole = {"goTemplate": go, "generators": [{"list": {"elements": [{"a": "b"}]}}]}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "ApplicationSet",
        "metadata": {"name": name, "namespace": "argocd"},
        "spec": whole | {"template": {"metadata": metadata, "spec": spec}} | case,
    }


def random_case(random):
    """A tree of generators with selectors and values, in either template language."""
    go = random.random() < 0.6
    keys = ["app", "env", "name", "values.v", "values.env", "size.cpu", "metadata.labels.env", "number"]

    def tag(key):
        return f"{{{{ .{key} }}}}" if go else f"{{{{{key}}}}}"

    def element(index):
        found = {
            "app": random.choice(["web", "deep", "one"]) if index else "two",
            "env": ("prod", "dev")[index],
        }
        shapes = [{"cpu": 2}, {"gpu": {"n": 1}}, {}, None, [1], [], "", "big", 0, False]
        return found | ({"size": random.choice(shapes)} if go else {"values": {"v": "own"}})

    def plain():
        values = {"values": {"v": f"v-{tag(random.choice(keys[:3]))}"}} if random.random() < 0.5 else {}
        git = {"repoURL": "REPO", "revision": "main", "pathParamPrefix": random.choice(["", "p", "q"])}
        elements = [element(index) for index in range(random.randint(1, 2))]
        files = random.choice(["apps/web/*.yaml", "apps/web-2/*", "apps/*/config.json"])
        tiers = {
            "key": "env",
            "operator": "In",
            "values": random.choice([["prod"], ["dev"], ["prod", "dev", "twin"]]),
        }
        return random.choice(
            [
                {"list": {"elements": elements}},
                {"list": {"elements": [], "elementsYaml": json.dumps(elements)}},
                {"clusters": {"selector": {"matchExpressions": [tiers]}, **values}},
                {"git": {**git, "files": [{"path": files}], **values}},
                {"git": {**git, "directories": [{"path": "apps/web*"}], **values}},
            ]
        )

    def entry(depth):
        kind = random.choice(["matrix", "merge", "plain", "plain" if depth else "matrix"])
        found = plain()
        if depth < 2 and kind != "plain":
            own = {"mergeKeys": random.choice([["app"], ["env"], ["app", "env"]])} if kind == "merge" else {}
            found = {kind: {"generators": [entry(depth + 1), entry(depth + 1)], **own}}
        if random.random() < 0.2:
            operator = random.choice(["In", "NotIn", "Exists", "DoesNotExist"])
            values = {"values": ["prod", "web", "0.5", "v-staging"]} if operator.endswith("In") else {}
            found["selector"] = {
                "matchExpressions": [{"key": random.choice(keys), "operator": operator, **values}]
            }
        return found

    show = "{{ toJson . }}" if go else " ".join(map(tag, [*keys, "path", "p.path[1]", "q.path.basename"]))
    return {"legacy": not go, "generators": [entry(0)], "show": show}
