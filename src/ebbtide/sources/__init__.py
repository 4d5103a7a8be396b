"""Files, folders, standard input, Kustomize and Helm, into checked objects."""

from ebbtide.sources.helm import ChartSettings
from ebbtide.sources.reader import is_chart, read, read_each
from ebbtide.sources.stream import documents

__all__ = ["ChartSettings", "documents", "is_chart", "read", "read_each"]
