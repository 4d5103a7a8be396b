"""What the controller and `ebbtide protect` need in a cluster, and putting it there."""

from ebbtide.argo.install.applying import install
from ebbtide.argo.install.choices import Choices
from ebbtide.argo.install.objects import LOCAL_IMAGE, manifests, protect_manifests

__all__ = ["LOCAL_IMAGE", "Choices", "install", "manifests", "protect_manifests"]
