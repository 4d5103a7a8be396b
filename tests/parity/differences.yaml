inferred-needs:
  section: Order
  argo: Within a wave, applies by a fixed list of kinds and deletes all at once
  ebbtide: Follows [inferred needs](ordering.md)
  reason: An operator must outlive what it finalizes
waves-yield:
  section: Order
  argo: Waves are final
  ebbtide: A hard need moves an object to another wave, with a note
  reason: The declared order would hang
no-pause-between-waves:
  section: Order
  argo: Sleeps 2 s between waves
  ebbtide: Goes on at once
  reason: Health is judged at the applied generation
  read: controller/sync.go
the-command-waits:
  section: Order
  argo: Does not wait for the last wave
  ebbtide: '`ebbtide sync` waits, unless `--no-wait`'
  reason: Exit 0 should mean healthy
  read: gitops-engine/pkg/sync/sync_context.go
custom-resources-gate:
  section: Order
  argo: A custom resource with no health check passes its wave at once
  ebbtide: '[Common conventions](health.md#other-kinds) count, and a first status is awaited for up to 15 s'
  reason: Waves should work with no Lua
pending-claims:
  section: Order
  argo: A pending claim holds its wave
  ebbtide: It does not, until its consumer exists
  reason: That consumer may be in a later wave
autoscalers-do-not-gate:
  section: Order
  argo: HorizontalPodAutoscalers, PodDisruptionBudgets and CronJobs gate waves
  ebbtide: They do not
  reason: No sync can make them healthy
prunes-have-their-own-waves:
  section: Order
  argo: Prunes are mirrored among the apply waves, and go first in each
  ebbtide: They have their own reversed waves, beside the applies
  reason: Prune-first hangs on what is still in use
a-wave-is-a-number:
  section: Order
  argo: A wave that is no number counts as 0
  ebbtide: It is an error
  reason: It would silently change the order
a-failure-stops-what-depends-on-it:
  section: Order
  argo: A failed apply ends the sync after its wave
  ebbtide: It stops what depends on it, later waves included
  reason: The rest is unaffected
config-in-use:
  section: Removing
  argo: Prunes without looking at users
  ebbtide: Keeps what is in use, and orders config after rollouts
  reason: Old Pods must be able to restart
strangers-keep-a-namespace:
  section: Removing
  argo: Deletes a Namespace with all that it holds
  ebbtide: Drains it first, and keeps it if it holds a stranger
  reason: Others' objects are not the app's
no-stranding:
  section: Removing
  argo: Deletes a controller that others' objects need
  ebbtide: Refuses
  reason: They could never be deleted
background-deletion:
  section: Removing
  argo: Foreground propagation
  ebbtide: Background, tracking descendants by UID
  reason: Controllers rebuild children meanwhile, and the collector can be 30 s behind on a new kind
helm-keep:
  section: Removing
  argo: '`helm.sh/resource-policy: keep` does not prevent pruning'
  ebbtide: It does, unless the object has `Prune=true`
  reason: It does in Helm
confirmation-concerns-a-due-prune:
  section: Removing
  argo: '`Prune=confirm` holds a wave even with pruning off, and gates deletion too'
  ebbtide: It concerns only a prune that is due, and refuses up front
  reason: Nothing is left half done
confirming-on-the-command-line:
  section: Removing
  argo: Approval is an annotation on the Application
  ebbtide: On the command line it is `--confirm-deletion`
  reason: There is no Application there
  read: controller/sync.go
crds-go-on-request:
  section: Removing
  argo: Never deletes CRDs
  ebbtide: The same, unless `DeleteCRDs=true`
  reason: It is safe once no stranger is of that kind
helm-hooks-need-a-change:
  section: Hooks
  argo: Helm's hooks run on every sync
  ebbtide: Only on a sync that changes something
  reason: In Helm they mark an install or upgrade
unknown-phases:
  section: Hooks
  argo: An unknown hook phase or policy is ignored
  ebbtide: It is an error
  reason: A misspelt hook would run as an ordinary object, or never
generated-names:
  section: Hooks
  argo: A hook's name ends in revision, phase and time
  ebbtide: It ends in a random suffix
  reason: A folder has no revision
earlier-runs-are-deleted:
  section: Hooks
  argo: Delete policies miss earlier runs with `generateName`
  ebbtide: '[They apply to those too](options.md#hooks)'
  reason: They would pile up
hooks-keep-their-data:
  section: Hooks
  argo: '`BeforeHookCreation` deletes anything'
  ebbtide: Not a Namespace or CRD, a stranger, or what holds a claim or is marked to stay
  reason: Data would be lost on each sync
no-hook-finalizer:
  section: Hooks
  argo: A finalizer holds a hook until it has been observed
  ebbtide: A watch does, begun before the hook is created
  reason: A killed command must leave no finalizer
all-hooks-follow-waves:
  section: Hooks
  argo: SyncFail and delete hooks ignore waves
  ebbtide: They follow them
  reason: Their weights were written for a reason
delete-hooks-from-the-record:
  section: Hooks
  argo: Delete hooks are rendered afresh, and retried
  ebbtide: They come from the record, and a failure stops the deletion
  reason: '`delete` has no source, and can be run again'
  read: controller/hook.go
post-delete-hooks-go:
  section: Hooks
  argo: PostDelete hooks may be left behind
  ebbtide: They are deleted with the app
  reason: Exit 0 means that all has gone
removed-hooks-are-pruned:
  section: Hooks
  argo: A hook that was removed from the source is never pruned
  ebbtide: It is no drift either, but the next sync that prunes removes it
  reason: Nothing else would remove it
data-needs-consent:
  section: Removing
  argo: Prunes a claim, and its data with it
  ebbtide: Waits for [confirmation](applications.md#confirming-the-loss-of-data)
  reason: A rename must not cost a disk
expired-jobs:
  section: Applications
  argo: A Job that its TTL removed is OutOfSync, and self-healing runs it again
  ebbtide: It is [no drift](replacing.md#jobs-with-a-ttl)
  reason: It was meant to go
a-stuck-sync-gives-way:
  section: Applications
  argo: A stuck sync blocks later commits
  ebbtide: An automated app moves on to them
  reason: The later commit is usually the fix
new-options-earn-a-new-attempt:
  section: Applications
  argo: A failed revision is retried only if the source changes
  ebbtide: Also if the destination or options do
  reason: They are as often the fault
a-dry-run-is-no-attempt:
  section: Applications
  argo: A dry run or selective sync counts as the attempt at a revision
  ebbtide: It does not
  reason: The revision would never be deployed whole
first-retry:
  section: Applications
  argo: The first retry waits twice `backoff.duration`
  ebbtide: It waits `backoff.duration`
  reason: That is what the field says
  read: pkg/apis/application/v1alpha1/types.go
unknown-operation-fields:
  section: Applications
  argo: Unknown fields in an operation are dropped
  ebbtide: Under Ebbtide's CRDs they are an error
  reason: A misspelt `dryRun` must not deploy
  read: manifests/crds/application-crd.yaml
no-local-manifests:
  section: Applications
  argo: '`operation.sync.manifests` deploys local files'
  ebbtide: It is an error; use `ebbtide app sync -f`
  reason: They would bypass the project's `sourceRepos`
reconciled-at:
  section: Status
  argo: '`reconciledAt` moves at every poll'
  ebbtide: It moves on a change, a sync or a refresh
  reason: An idle controller writes nothing
health-is-inline:
  section: Status
  argo: An object's health is stored only on request
  ebbtide: It is always in `status.resources`
  reason: There is no other cache to read it from
children-have-health:
  section: Applications
  argo: A child Application has no health
  ebbtide: It has its own, once it has caught up with its spec. One that is Missing and not automated, or that nobody reconciles, has none
  reason: Waves should order children with no Lua
one-namespace:
  section: Applications
  argo: Applications may live in other namespaces
  ebbtide: Only those in the controller's namespace are reconciled, or finalized. A project with `sourceNamespaces` draws a warning
  reason: 'Not supported: move them, or leave them to Argo CD'
  read: docs/operator-manual/app-any-namespace.md
a-kind-that-arrives:
  section: Applications
  argo: A sync that failed for lack of a kind stays failed when the CRD arrives
  ebbtide: Automation tries it again at once
  reason: The CRD often comes from another app
messages:
  section: Status
  argo: A failed operation says that one or more tasks failed
  ebbtide: The messages of failures and conditions are Ebbtide's own
  reason: They name the object and the remedy
operations-name-their-destination:
  section: Status
  argo: An automated operation has no `info`
  ebbtide: It has one entry, `Destination`
  reason: A new destination earns a new attempt, also after a restart
links-on-descendants:
  section: Status
  argo: '`summary.externalURLs` has the links of every descendant'
  ebbtide: Of descendants, only Pods, Ingresses and the kinds that own those count
  reason: It would take a watch on every kind in the cluster
  read: controller/cache/info.go
