resumed-job:
  section: Health
  argo: A Job that was suspended and resumed is Healthy while it runs
  ebbtide: It is Progressing, from the moment that its spec resumes it
  reason: It has not finished
new-crd:
  section: Health
  argo: A CRD that is being installed, or waits for its webhook's certificate, is Degraded
  ebbtide: It is Progressing
  reason: Every new CRD passes through this, and Degraded fails a sync
new-autoscaler:
  section: Health
  argo: An autoscaler that cannot find its target is Degraded
  ebbtide: It is Progressing
  reason: The target may be created a moment later
stale-disruption-budget:
  section: Health
  argo: A PodDisruptionBudget is judged by its conditions, however old
  ebbtide: It is Progressing until they describe its spec
  reason: An earlier spec should neither pass nor fail a sync
nothing-reported-yet:
  section: Health
  argo: A Pod or claim with no phase is Unknown, and a CronJob with no status is Progressing
  ebbtide: The first two are Progressing, and the CronJob is Healthy
  reason: A phase is sure to come, but a first run may be months away
replication-controller:
  section: Health
  argo: A ReplicationController has no health
  ebbtide: It is judged as a ReplicaSet is
  reason: It reports the same fields
ignore-restart-policy:
  section: Health
  argo: A running Pod that does not restart `Always` is Progressing
  ebbtide: '`argocd.argoproj.io/ignore-restart-policy: "true"` makes it Healthy once ready, unless it is a hook'
  reason: Operators run servers in such Pods
kinds-without-a-script:
  section: Health
  argo: A custom kind with no Lua check has no health
  ebbtide: It is judged by [common conventions](health.md#other-kinds)
  reason: A failed object should not pass for a healthy one
