"""What the controller needs in a cluster, and putting it there."""

from ebbtide.argo.install.applying import install, installed
from ebbtide.argo.install.objects import LOCAL_IMAGE, manifests

__all__ = ["LOCAL_IMAGE", "install", "installed", "manifests"]
