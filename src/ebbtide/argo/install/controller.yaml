apiVersion: v1
kind: Namespace
metadata:
  name: $namespace
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata:
  name: default
  namespace: $namespace
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: ebbtide-controller
  namespace: $namespace
  labels: {app.kubernetes.io/part-of: ebbtide}
---
# An Application may hold any kind, RBAC included. AppProjects are what narrows that.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ebbtide-controller
  labels: {app.kubernetes.io/part-of: ebbtide}
rules:
  - {apiGroups: ["*"], resources: ["*"], verbs: ["*"]}
  - {nonResourceURLs: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: $binding
  labels: {app.kubernetes.io/part-of: ebbtide}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebbtide-controller}
subjects:
  - kind: ServiceAccount
    name: ebbtide-controller
    namespace: $namespace
---
apiVersion: v1
kind: Service
metadata:
  name: ebbtide-metrics
  namespace: $namespace
  labels: {app.kubernetes.io/name: ebbtide-metrics, app.kubernetes.io/part-of: ebbtide}
spec:
  selector: {app.kubernetes.io/name: ebbtide-controller}
  ports:
    - {name: metrics, port: 8082, targetPort: http}
---
# It leads to the same listener as the metrics, so route only /api/webhook to it.
apiVersion: v1
kind: Service
metadata:
  name: ebbtide-webhook
  namespace: $namespace
  labels: {app.kubernetes.io/name: ebbtide-webhook, app.kubernetes.io/part-of: ebbtide}
spec:
  selector: {app.kubernetes.io/name: ebbtide-controller}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# `replicas` and `args` are left unset, so that what a user puts there outlasts the next install.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ebbtide-controller
  namespace: $namespace
  labels: {app.kubernetes.io/name: ebbtide-controller, app.kubernetes.io/part-of: ebbtide}
spec:
  strategy: {type: Recreate} # A new Pod cannot lead until the old one has gone.
  selector:
    matchLabels: {app.kubernetes.io/name: ebbtide-controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ebbtide-controller, app.kubernetes.io/part-of: ebbtide}
    spec:
      serviceAccountName: ebbtide-controller
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: $image
          command: $command
          env:
            - {name: HOME, value: /tmp}
            - {name: XDG_CACHE_HOME, value: /var/cache/ebbtide}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: argocd-redis, key: auth, optional: true}
          ports:
            - {name: http, containerPort: 8082}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/ebbtide}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
