"""What to install: the user's choices, and for those left open, what an earlier install chose."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ebbtide.argo.install.network import admissions
from ebbtide.argo.install.objects import NAME, PROTECT_NAME, manifests, protect_manifests
from ebbtide.kube import Client
from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.errors import ClusterError, InputError, Problem
from ebbtide.model.objects import Obj, number, tables, text, texts
from ebbtide.model.refs import Kind
from ebbtide.model.resources import DEPLOYMENTS

Flags = Mapping[str, str | bool | None]

_BINDINGS = Resource(kinds.CLUSTER_ROLE_BINDING, "v1", "clusterrolebindings", namespaced=False)
_POLICIES = Resource(Kind("networking.k8s.io", "NetworkPolicy"), "v1", "networkpolicies", namespaced=True)
_PLAINTEXT = "--repo-server-plaintext"


@dataclass(frozen=True)
class Choices:
    controller: bool
    protect: bool
    namespace: str | None = None
    image: str = ""
    mode: str | None = None
    controller_flags: Flags = field(default_factory=dict)

    @property
    def controller_namespace(self) -> str:
        return "argocd" if self.namespace is None else self.namespace

    def objects(self, controller: Obj | None = None, protect: Obj | None = None) -> list[Obj]:
        """The arguments are the Deployments that are there already."""
        found = self._protect(protect) if self.protect else []
        if self.controller:
            live = _container(controller, "controller")
            flags = _controller_flags(self.controller_flags, texts(live, "command"))
            wanted = manifests(self.controller_namespace, self.image or text(live, "image"), flags)
            found += [obj for obj in wanted if obj not in found]  # The two may share their Namespace.
        return found

    async def objects_for(self, client: Client) -> list[Obj]:
        protect = await _installed_protect(client) if self.protect else None
        home = text(protect, "metadata.namespace")
        if protect and self.namespace not in (None, home):
            raise ClusterError(
                f"protect is installed in the namespace {home}, and a cluster can have only one; "
                f"leave out -n, or first delete Deployment/{home}/{PROTECT_NAME}"
            )
        if not self.controller:
            return self.objects(None, protect)
        *others, deployment = self.objects(
            await client.get(DEPLOYMENTS, self.controller_namespace, NAME), protect
        )
        return [*others, *admissions(await client.list(_POLICIES, self.controller_namespace)), deployment]

    def _protect(self, installed: Obj | None) -> list[Obj]:
        live, home = _container(installed, "protect"), text(installed, "metadata.namespace") or "ebbtide"
        return protect_manifests(
            home if self.namespace is None else self.namespace,
            self.image or text(live, "image"),
            _passed_on({"--mode": self.mode}, texts(live, "command")),
            number(installed, "spec.replicas", 2),
        )


async def _installed_protect(client: Client) -> Obj | None:
    """Its binding tells which namespace it is in."""
    homes = texts(await client.get(_BINDINGS, "", PROTECT_NAME), "subjects.namespace")
    return await client.get(DEPLOYMENTS, homes[0], PROTECT_NAME) if homes else None


def _container(deployment: Obj | None, name: str) -> Obj:
    containers = tables(deployment, "spec.template.spec.containers")
    return next((each for each in containers if each.get("name") == name), {})


def _controller_flags(given: Flags, command: list[str]) -> list[str]:
    flags = _passed_on(given, command)
    if _PLAINTEXT in flags and not any(each.startswith("--repo-server=") for each in flags):
        if given[_PLAINTEXT]:
            raise InputError([Problem(f"{_PLAINTEXT} needs --repo-server")])
        flags.remove(_PLAINTEXT)  # It goes with the address, since the controller refuses it alone.
    return flags


def _passed_on(given: Flags, command: list[str]) -> list[str]:
    """A flag that is not given stays as the installed `command` has it, and one that is empty or off goes."""
    present = {
        flag: value if equals else True for flag, equals, value in (each.partition("=") for each in command)
    }
    values = {flag: present.get(flag) if value is None else value for flag, value in sorted(given.items())}
    return [
        f"{flag}={value.strip()}" if isinstance(value, str) else flag
        for flag, value in values.items()
        if (value.strip() if isinstance(value, str) else value)
    ]
