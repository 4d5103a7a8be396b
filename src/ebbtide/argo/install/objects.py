"""The objects of an installation."""

import json
import re
from collections.abc import Sequence
from importlib.resources import files
from string import Template

import yaml

from ebbtide.model.app import DNS_LABEL
from ebbtide.model.errors import InputError, Problem
from ebbtide.model.objects import Obj
from ebbtide.model.version import VERSION
from ebbtide.plan.holding.holds import OWN_LABEL

NAME = "ebbtide-controller"
PROTECT_NAME = OWN_LABEL[1]
LOCAL_IMAGE = f"ebbtide:{VERSION}"


def manifests(namespace: str = "argocd", image: str | None = None, flags: Sequence[str] = ()) -> list[Obj]:
    """Each object comes after those that it needs. `flags` are for the controller."""
    command = ["ebbtide", "controller", "-n", namespace, "--listen", "0.0.0.0:8082", *flags]
    names = ("definitions.yaml", "controller.yaml")
    return _filled(names, namespace, image, command=command, binding=f"{NAME}-{namespace}")


def protect_manifests(
    namespace: str = "ebbtide", image: str | None = None, flags: Sequence[str] = (), replicas: int = 2
) -> list[Obj]:
    """As `manifests`, for `ebbtide protect`. It makes its Secret and its registration itself."""
    return _filled(
        ["protect.yaml"],
        namespace,
        image,
        command=["ebbtide", "protect", "-n", namespace, "--listen", "0.0.0.0:8443", *flags],
        replicas=replicas,
        labels=dict([OWN_LABEL, ("app.kubernetes.io/part-of", "ebbtide")]),
        is_protect=f"request.userInfo.username == 'system:serviceaccount:{namespace}:{PROTECT_NAME}'",
    )


def _filled(names: Sequence[str], namespace: str, image: str | None, **values: object) -> list[Obj]:
    image = image or LOCAL_IMAGE
    if not DNS_LABEL.fullmatch(namespace):
        rule = "up to 63 lower-case letters, digits and inner hyphens"
        raise InputError([Problem(f"{namespace!r} cannot name a Namespace, which takes {rule}")])
    if not re.fullmatch(r"\w[\w.:/@+\[\]-]*", image, re.ASCII):
        raise InputError([Problem(f"{image!r} is not an image, such as registry.example.com/ebbtide:1")])
    values |= {"namespace": namespace, "image": image}
    quoted = {key: json.dumps(value) for key, value in values.items()}
    return [
        obj
        for name in names
        for obj in yaml.safe_load_all(
            Template(files(__package__).joinpath(name).read_text("utf-8")).substitute(quoted)
        )
    ]
