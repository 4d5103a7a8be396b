"""The built-in kinds that Ebbtide knows by name."""

from ebbtide.model.refs import Kind

CLAIM = Kind("", "PersistentVolumeClaim")
CONFIG_MAP = Kind("", "ConfigMap")
ENDPOINTS = Kind("", "Endpoints")
NAMESPACE = Kind("", "Namespace")
NODE = Kind("", "Node")
POD = Kind("", "Pod")
POD_TEMPLATE = Kind("", "PodTemplate")
REPLICATION_CONTROLLER = Kind("", "ReplicationController")
SECRET = Kind("", "Secret")
SERVICE = Kind("", "Service")
SERVICE_ACCOUNT = Kind("", "ServiceAccount")
VOLUME = Kind("", "PersistentVolume")

CONTROLLER_REVISION = Kind("apps", "ControllerRevision")
DAEMON_SET = Kind("apps", "DaemonSet")
DEPLOYMENT = Kind("apps", "Deployment")
REPLICA_SET = Kind("apps", "ReplicaSet")
STATEFUL_SET = Kind("apps", "StatefulSet")
CRON_JOB = Kind("batch", "CronJob")
JOB = Kind("batch", "Job")

CLUSTER_ROLE = Kind("rbac.authorization.k8s.io", "ClusterRole")
CLUSTER_ROLE_BINDING = Kind("rbac.authorization.k8s.io", "ClusterRoleBinding")
ROLE = Kind("rbac.authorization.k8s.io", "Role")
ROLE_BINDING = Kind("rbac.authorization.k8s.io", "RoleBinding")

API_SERVICE = Kind("apiregistration.k8s.io", "APIService")
AUTOSCALER = Kind("autoscaling", "HorizontalPodAutoscaler")
CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")
CSI_DRIVER = Kind("storage.k8s.io", "CSIDriver")
DISRUPTION_BUDGET = Kind("policy", "PodDisruptionBudget")
ENDPOINT_SLICE = Kind("discovery.k8s.io", "EndpointSlice")
INGRESS = Kind("networking.k8s.io", "Ingress")
INGRESS_CLASS = Kind("networking.k8s.io", "IngressClass")
LEASE = Kind("coordination.k8s.io", "Lease")
MUTATING_WEBHOOKS = Kind("admissionregistration.k8s.io", "MutatingWebhookConfiguration")
PRIORITY_CLASS = Kind("scheduling.k8s.io", "PriorityClass")
RUNTIME_CLASS = Kind("node.k8s.io", "RuntimeClass")
STORAGE_CLASS = Kind("storage.k8s.io", "StorageClass")
VALIDATING_WEBHOOKS = Kind("admissionregistration.k8s.io", "ValidatingWebhookConfiguration")

HELM_RELEASE = Kind("helm.toolkit.fluxcd.io", "HelmRelease")
APPLICATION = Kind("argoproj.io", "Application")
APPLICATION_SET = Kind("argoproj.io", "ApplicationSet")

CONFIG = frozenset({CONFIG_MAP, SECRET})
RBAC = frozenset({ROLE, CLUSTER_ROLE, ROLE_BINDING, CLUSTER_ROLE_BINDING})
WEBHOOKS = frozenset({MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS})
REGISTRATIONS = WEBHOOKS | {API_SERVICE}
EVENTS = frozenset({Kind("", "Event"), Kind("events.k8s.io", "Event")})
# Kubernetes keeps these for each Service or node. They are many, in no manifest, and hold nothing back.
BOOKKEEPING = frozenset(
    {
        Kind("networking.k8s.io", "IPAddress"),
        Kind("resource.k8s.io", "ResourceSlice"),
        Kind("storage.k8s.io", "CSINode"),
    }
)
RUN_TO_COMPLETION = frozenset({JOB, POD})
SCALABLE = frozenset({DEPLOYMENT, STATEFUL_SET, REPLICA_SET, REPLICATION_CONTROLLER})
WORKLOADS = SCALABLE | {DAEMON_SET, JOB, CRON_JOB, POD}

# Kinds that hold other objects. Several apps may declare one, and none is ever recreated.
CONTAINERS = frozenset({NAMESPACE, CRD})
HOLDING_DATA = CONTAINERS | {CLAIM, VOLUME}

# The kind and name of each object that Kubernetes puts in every Namespace.
IN_EVERY_NAMESPACE = frozenset({(SERVICE_ACCOUNT, "default"), (CONFIG_MAP, "kube-root-ca.crt")})
