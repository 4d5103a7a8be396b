# RBAC cannot grant one annotation, and whoever may patch an Application may deploy anything. So this policy
# narrows the right, and comes before it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ebbtide-protect
  labels: $labels
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [argoproj.io, helm.toolkit.fluxcd.io, kustomize.toolkit.fluxcd.io]
        apiVersions: ["*"]
        resources: [applications, helmreleases, kustomizations]
        operations: [UPDATE]
  matchConditions:
    - {name: by-protect, expression: $is_protect}
  variables:
    - {name: sides, expression: "[dyn(object), dyn(oldObject)]"}
    - {name: metadata, expression: "variables.sides.map(each, each.metadata)"}
    - {name: annotations, expression: "variables.metadata.map(each, each.?annotations.orValue({}))"}
  validations:
    - message: ebbtide protect may change only the annotation that asks for a refresh
      reason: Forbidden
      expression: >-
        variables.sides.all(one, one.all(key, key == 'metadata' ||
          variables.sides.all(other, key in other && other[key] == one[key]))) &&
        variables.metadata.all(one, one.all(key, key in ['annotations', 'managedFields'] ||
          variables.metadata.all(other, key in other && other[key] == one[key]))) &&
        variables.annotations.all(one, one.all(key,
          key in ['argocd.argoproj.io/refresh', 'reconcile.fluxcd.io/requestedAt'] ||
          variables.annotations.all(other, key in other && other[key] == one[key])))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ebbtide-protect
  labels: $labels
spec: {policyName: ebbtide-protect, validationActions: [Deny]}
---
apiVersion: v1
kind: Namespace
metadata:
  name: $namespace
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ebbtide-protect
  namespace: $namespace
  labels: $labels
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ebbtide-protect
  labels: $labels
rules:
  # No `get`, which on every resource would include pods/exec and nodes/proxy.
  - {apiGroups: ["*"], resources: ["*"], verbs: [list, watch]}
  # A server-side apply names what it creates, so even `create` can be limited to one name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [ebbtide-protect]
    verbs: [get, create, patch]
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [argoproj.io], resources: [applications], verbs: [patch]}
  - {apiGroups: [helm.toolkit.fluxcd.io], resources: [helmreleases], verbs: [patch]}
  - {apiGroups: [kustomize.toolkit.fluxcd.io], resources: [kustomizations], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ebbtide-protect
  labels: $labels
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebbtide-protect}
subjects:
  - {kind: ServiceAccount, name: ebbtide-protect, namespace: $namespace}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: ebbtide-protect
  namespace: $namespace
  labels: $labels
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [ebbtide-protect], verbs: [get, create, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: ebbtide-protect
  namespace: $namespace
  labels: $labels
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ebbtide-protect}
subjects:
  - {kind: ServiceAccount, name: ebbtide-protect, namespace: $namespace}
---
apiVersion: v1
kind: Service
metadata:
  name: ebbtide-protect
  namespace: $namespace
  labels: $labels
spec:
  selector: {app.kubernetes.io/name: ebbtide-protect}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ebbtide-protect
  namespace: $namespace
  labels: $labels
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # A replica that is not ready protects nothing.
  selector:
    matchLabels: {app.kubernetes.io/name: ebbtide-protect}
---
# `args` is left unset, so that what a user puts there outlasts the next install.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ebbtide-protect
  namespace: $namespace
  labels: $labels
spec:
  replicas: $replicas
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: ebbtide-protect}
  template:
    metadata:
      labels: $labels
    spec:
      serviceAccountName: ebbtide-protect
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ebbtide-protect}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: protect
          image: $image
          command: $command
          env:
            - {name: HOME, value: /tmp}
            - {name: XDG_CACHE_HOME, value: /tmp/cache}
          ports:
            - {name: https, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 2
            periodSeconds: 2
            failureThreshold: 2
          # The webhook fails open, so a replica must go on answering until no route leads to it.
          lifecycle:
            preStop:
              sleep: {seconds: 10}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
