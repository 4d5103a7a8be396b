"""Built-in API resources that are used by name. Knowing them spares a discovery."""

from ebbtide.model import kinds
from ebbtide.model.discovery import Resource
from ebbtide.model.refs import Kind

CLAIMS = Resource(kinds.CLAIM, "v1", "persistentvolumeclaims", namespaced=True)
CONFIG_MAPS = Resource(kinds.CONFIG_MAP, "v1", "configmaps", namespaced=True)
CRDS = Resource(kinds.CRD, "v1", "customresourcedefinitions", namespaced=False)
DEPLOYMENTS = Resource(kinds.DEPLOYMENT, "v1", "deployments", namespaced=True)
EVENTS = Resource(Kind("", "Event"), "v1", "events", namespaced=True)
INGRESSES = Resource(kinds.INGRESS, "v1", "ingresses", namespaced=True)
LEASES = Resource(kinds.LEASE, "v1", "leases", namespaced=True)
MUTATING_WEBHOOKS = Resource(kinds.MUTATING_WEBHOOKS, "v1", "mutatingwebhookconfigurations", namespaced=False)
NAMESPACES = Resource(kinds.NAMESPACE, "v1", "namespaces", namespaced=False)
NODES = Resource(kinds.NODE, "v1", "nodes", namespaced=False)
PODS = Resource(kinds.POD, "v1", "pods", namespaced=True)
ROLES = Resource(kinds.ROLE, "v1", "roles", namespaced=True)
SECRETS = Resource(kinds.SECRET, "v1", "secrets", namespaced=True)
SERVICE_ACCOUNTS = Resource(kinds.SERVICE_ACCOUNT, "v1", "serviceaccounts", namespaced=True)
SERVICES = Resource(kinds.SERVICE, "v1", "services", namespaced=True)
STORAGE_CLASSES = Resource(kinds.STORAGE_CLASS, "v1", "storageclasses", namespaced=False)
VALIDATING_WEBHOOKS = Resource(
    kinds.VALIDATING_WEBHOOKS, "v1", "validatingwebhookconfigurations", namespaced=False
)
VOLUMES = Resource(kinds.VOLUME, "v1", "persistentvolumes", namespaced=False)
