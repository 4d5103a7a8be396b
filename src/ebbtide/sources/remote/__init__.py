"""Applications' sources, from git, chart repositories and OCI registries, into checked objects."""

from ebbtide.sources.remote.context import Context, Rendered
from ebbtide.sources.remote.repositories import Repositories

__all__ = ["Context", "Rendered", "Repositories"]
