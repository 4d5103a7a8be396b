"""Argo CD's API server, repo server and Redis, with Ebbtide's controller in place of Argo CD's."""

import gzip
import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from redis import Redis

from ebbtide.sandbox.argocd import API_SERVER, NOTIFICATIONS, REDIS, REPO_SERVER
from support.applications import App
from support.argocd import running_argocd
from support.controller import Controller
from support.objects import config_map, namespace_object, secret

SETTINGS = {"timeout.reconciliation": "180s"}
BROKEN = {"app.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: ["}
TREE, RESOURCES = "app|resources-tree|", "app|managed-resources|"


def redis_of(parts):
    host, port = parts.address(REDIS).split(":")
    return Redis(host, int(port), password=parts.redis_password)


def stored(redis, key):
    value = redis.get(f"{key}|1.8.3.gz")
    return value and json.loads(gzip.decompress(value))


@contextmanager
def swapped(folder, git):
    """Its controller has yet to be started."""
    with running_argocd(folder / "argocd", (REDIS, REPO_SERVER, API_SERVER)) as argocd:
        argocd.kube.apply(secret(argocd.namespace, "argocd-redis", auth=argocd.parts.redis_password))
        with closing(redis_of(argocd.parts)) as redis:
            yield Swapped(argocd, redis, folder, git)


class Swapped:
    def __init__(self, argocd, redis, folder, git):
        self.argocd, self.kube, self.redis, self.cli = argocd, argocd.kube, redis, argocd.cli
        self.flags = ("--redis", argocd.parts.address(REDIS))
        self.controller = Controller(self.kube, folder, settings=SETTINGS, namespace=argocd.namespace)
        self.repository = git.repository(self.kube.unique("swapped"))
        self.wait = self.kube.wait_until

    @contextmanager
    def running(self, *flags):
        self.controller.flags = flags or self.flags
        self.controller.log_file.write_text("")
        with self.controller:
            yield self

    def namespace(self):
        name = self.kube.unique("test")
        self.kube.create(namespace_object(name))
        self.wait(lambda: self.kube.exists("ServiceAccount", name, "default"))
        return name

    def app(self, namespace, content, **options):
        """An Application that argocd-server has seen."""
        app = App(self.controller, self.repository, namespace, content, **options)
        self.wait(lambda: self.argocd.api(f"/api/v1/applications?name={app.name}")[0] == 200)
        return app

    def stored(self, key):
        """Straight from Redis. Asking argocd-server for a missing key would have the app refreshed."""
        return stored(self.redis, key)

    def nodes(self, instance, kind=None):
        """By name. Without `kind`, by kind and name."""
        nodes = (self.stored(TREE + instance) or {}).get("nodes") or ()
        if kind:
            return {each["name"]: each for each in nodes if each["kind"] == kind}
        return {f"{each['kind']}/{each['name']}": each for each in nodes}

    def resources(self, instance):
        """By name, with the states decoded."""
        return {
            each["name"]: {k: json.loads(v) if k.endswith("State") else v for k, v in each.items()}
            for each in self.stored(RESOURCES + instance) or ()
        }


@contextmanager
def notified(argocd, conditions):
    """Runs the notifications controller, with a trigger for each condition. Gives what its webhook hears."""
    heard = []

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, args=[0.05], daemon=True).start()
        data = {"service.webhook.sink": f"url: http://127.0.0.1:{sink.server_port}"}
        for name, condition in conditions.items():
            request = {"method": "POST", "body": name + " {{.app.metadata.name}}"}
            data[f"template.{name}"] = json.dumps({"webhook": {"sink": request}})
            data[f"trigger.{name}"] = json.dumps([{"when": condition, "send": [name]}])
        home = argocd.namespace
        argocd.kube.apply(
            [config_map(home, "argocd-notifications-cm", **data), secret(home, "argocd-notifications-secret")]
        )
        argocd.parts.start(NOTIFICATIONS)
        try:
            yield heard
        finally:
            argocd.parts.stop(NOTIFICATIONS)
            sink.shutdown()


def health(node):
    return node.get("health", {}).get("status")


def info(node):
    return {each["name"]: each.get("value", "") for each in node.get("info", ())}
