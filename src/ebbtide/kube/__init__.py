"""Talking to a cluster: credentials, requests, discovery, watches and the cache."""

from ebbtide.kube.cache import Cache
from ebbtide.kube.client import Client, connect
from ebbtide.kube.credentials import Credentials, ExecPlugin, Impersonation
from ebbtide.kube.failures import Unreachable
from ebbtide.kube.informer import Entry, Informer
from ebbtide.kube.kubeconfig import load_credentials
from ebbtide.kube.listing import Selection
from ebbtide.kube.retry import Timing
from ebbtide.kube.watch import Changed, Deleted, Listed, WatchEvent

__all__ = [
    "Cache",
    "Changed",
    "Client",
    "Credentials",
    "Deleted",
    "Entry",
    "ExecPlugin",
    "Impersonation",
    "Informer",
    "Listed",
    "Selection",
    "Timing",
    "Unreachable",
    "WatchEvent",
    "connect",
    "load_credentials",
]
