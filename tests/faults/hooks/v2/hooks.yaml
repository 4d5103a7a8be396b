# It stays until its next run.
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-migrate
  annotations:
    argocd.argoproj.io/hook: PreSync
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.com/chores:1}]
---
# Each run has a name of its own, and goes when the sync has succeeded.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: hook-check-
  annotations:
    argocd.argoproj.io/hook: PostSync
    argocd.argoproj.io/hook-delete-policy: HookSucceeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.com/chores:1}]
---
# Each run stays until a later one has succeeded.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: hook-notify-
  annotations:
    argocd.argoproj.io/sync-wave: "1"
    argocd.argoproj.io/hook: PostSync
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.com/chores:1}]
---
# Its name is the same in every deletion.
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-drain
  annotations:
    argocd.argoproj.io/hook: PreDelete
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: example.com/chores:1}]
---
# The account has to outlast it.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: hook-sweep-
  annotations:
    argocd.argoproj.io/hook: PostDelete
spec:
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: chores
      containers: [{name: main, image: example.com/chores:1}]
