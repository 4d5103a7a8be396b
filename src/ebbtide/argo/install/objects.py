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

NAME = "ebbtide-controller"
LOCAL_IMAGE = f"ebbtide:{VERSION}"


def manifests(namespace: str = "argocd", image: str | None = None, flags: Sequence[str] = ()) -> list[Obj]:
    """Each object comes after those that it needs. `flags` are for the controller."""
    image = image or LOCAL_IMAGE
    if not DNS_LABEL.fullmatch(namespace):
        rule = "up to 63 lower-case letters, digits and inner hyphens"
        raise InputError([Problem(f"{namespace!r} cannot name a Namespace, which takes {rule}")])
    if not re.fullmatch(r"\w[\w.:/@+\[\]-]*", image, re.ASCII):
        raise InputError([Problem(f"{image!r} is not an image, such as registry.example.com/ebbtide:1")])
    values = {"namespace": namespace, "image": image, "binding": f"{NAME}-{namespace}"}
    command = ["ebbtide", "controller", "-n", namespace, "--listen", "0.0.0.0:8082", *flags]
    quoted = {key: json.dumps(value) for key, value in {**values, "command": command}.items()}
    return [
        obj
        for name in ("definitions.yaml", "controller.yaml")
        for obj in yaml.safe_load_all(
            Template(files(__package__).joinpath(name).read_text("utf-8")).substitute(quoted)
        )
    ]
