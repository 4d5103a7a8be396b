# Where Ebbtide differs from Argo CD 3.4.3 on purpose. The tables of docs/reference/argo-cd.md are written from this file.
# A test plays each entry on both tools, unless it has `read`: the file of Argo CD's source that shows the behaviour.

unreadable-manifests:
  section: Rendering
  argo: Skips a manifest that has lost its `kind`, a Git LFS pointer, and an encrypted or binary `.yaml` file
  ebbtide: Reports an [error that names the file](repositories.md#what-is-rendered)
  reason: The file's objects would be pruned

misread-manifests:
  section: Rendering
  argo: Drops the first of two objects with no `---` between them, a document after `...`, and an object with a top-level `items` that is null. Replaces bytes that are not UTF-8
  ebbtide: Keeps the object with `items`, and [refuses the rest](sources.md#yaml)
  reason: An object would be silently pruned or changed

invalid-objects:
  section: Rendering
  argo: Renders an object with no name, or with a label that is not text
  ebbtide: Reports an error with file and line
  reason: The API server would refuse the object

malformed-patterns:
  section: Rendering
  argo: A `directory.include` with a `{` and no `}` can match nothing
  ebbtide: Reports an error
  reason: The app's objects would be pruned

harmless-files:
  section: Rendering
  argo: Fails on an empty `.argocd-source.yaml` and on a null annotation, and takes a folder for a chart if any file's name ends in `Chart.yaml`
  ebbtide: Renders the folder
  reason: The meaning is clear

incomplete-addresses:
  section: Rendering
  argo: Refuses an `oci://` address that stops short of the chart's name
  ebbtide: Takes the [chart below the address](repositories.md#addresses-and-revisions)
  reason: The meaning is clear

later-fields:
  section: Rendering
  argo: Version 3.4 ignores `tagPrefix` and `directory.disableExtensionFilter`, and its CRD drops them
  ebbtide: Honours them
  reason: Later versions of Argo CD have them

helm-4:
  section: Rendering
  argo: Renders with Helm 3 alone
  ebbtide: Helm 3, or [Helm 4 when asked](repositories.md#helms-version)
  reason: Teams can move to Helm 4 one app at a time

generated-values:
  section: Rendering
  argo: A chart's random password changes with each render, and the app goes OutOfSync
  ebbtide: The password [keeps its live value](sources.md#generated-values)
  reason: A sync would lock out whatever uses the password

bases-outside-the-project:
  section: Rendering
  argo: Fetches any remote base with the login of the app's repository
  ebbtide: Only a base among the project's `sourceRepos` gets a login
  reason: A kustomization could read every repository that the login opens

insecure-dependencies:
  section: Rendering
  argo: A repository's `insecure` also turns off the check of certificates for its charts' dependencies
  ebbtide: Each address has its own Secret, or its certificate in `argocd-tls-certs-cm`
  reason: The setting was given for another host

credentials-by-host:
  section: Rendering
  argo: A `repo-creds` Secret for `https://example.com` also serves `https://example.com.example.org`
  ebbtide: A prefix serves only its own host
  reason: The login would be sent to someone else
  read: util/db/repository_secrets.go

local-addresses:
  section: Rendering
  argo: Reads a `file://` repository
  ebbtide: Local addresses are off by default
  reason: An Application could read the controller's disk

kustomize-versions:
  section: Rendering
  argo: '`kustomize.version: v5` runs what `kustomize.path.v5` in `argocd-cm` names'
  ebbtide: Runs `kustomize-v5` from `PATH`
  reason: Those paths are in the image of Argo CD's repo server

submodules:
  section: Rendering
  argo: Fetches git submodules
  ebbtide: Without [`--repo-server`](repo-server.md), a source that needs one is an error
  reason: An empty folder would prune its objects

rendering-plugins:
  section: Rendering
  argo: Runs config management plugins, and Kustomize plugins that `kustomize.buildOptions` enables
  ebbtide: Without `--repo-server`, a plugin source is an error, and those options are ignored with a warning
  reason: A repository must not run programs in the controller
  read: reposerver/repository/repository.go

cloud-credentials:
  section: Rendering
  argo: Takes GitHub App, Google Cloud and Azure credentials, and `enableLfs`
  ebbtide: Without `--repo-server`, they are an [error](repositories.md#not-supported)
  reason: Only the repo server supports them
  read: pkg/apis/application/v1alpha1/repository_types.go

release-names-are-text:
  section: Rendering
  argo: Gives `releaseName` to Helm as a template
  ebbtide: Treats it as plain text
  reason: A templated name could change with each render
  read: util/helm/cmd.go

spaces-around-kustomize-options:
  section: Rendering
  argo: Passes Kustomize's options on as written
  ebbtide: Trims white space around a prefix, suffix, image, namespace or component
  reason: Such a space is a typo
  read: util/kustomize/kustomize.go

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
  ebbtide: Continues at once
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
  argo: A pending claim blocks its wave
  ebbtide: It blocks only once its consumer exists
  reason: That consumer may be in a later wave

autoscalers-do-not-gate:
  section: Order
  argo: HorizontalPodAutoscalers, PodDisruptionBudgets and CronJobs can block a wave
  ebbtide: They do not
  reason: No sync can make them healthy

prunes-have-their-own-waves:
  section: Order
  argo: Prunes are mirrored among the apply waves, and run first in each
  ebbtide: Prunes have their own reversed waves, beside the applies
  reason: Pruning first hangs on objects still in use

a-wave-is-a-number:
  section: Order
  argo: A wave that is not a number counts as 0
  ebbtide: It is an error
  reason: It would silently change the order

a-failure-stops-what-depends-on-it:
  section: Order
  argo: A failed apply ends the sync after its wave
  ebbtide: It stops only what depends on it, including later waves
  reason: The rest is unaffected

server-side-first:
  section: Applying
  argo: Client-side apply by default
  ebbtide: Server-side first, and [client-side](replacing.md#how-an-object-is-written) where that fails or is turned off
  reason: Managed fields show drift and dropped fields exactly

server-side-falls-back:
  section: Applying
  argo: With `ServerSideApply=true`, a repeated port or variable fails the sync
  ebbtide: It is applied client-side
  reason: Kubernetes accepts the object

writes-only-what-differs:
  section: Applying
  argo: Applies every object
  ebbtide: Writes only what differs
  reason: Speed, and a quiet audit log

keeps-a-dropped-field-of-anothers:
  section: Applying
  argo: A client-side apply removes a dropped field even if something else has changed it since
  ebbtide: The field then belongs to the other writer, and is kept
  reason: Dropping `replicas` would undo an autoscaler's work

no-secret-values-in-last-applied:
  section: Applying
  argo: A client-side apply copies a Secret's values into its last-applied annotation
  ebbtide: Only the keys are copied
  reason: Annotations show in lists that hide data

unknown-field-fails:
  section: Applying
  argo: A client-side apply lets an unknown field through, and the app stays OutOfSync
  ebbtide: The sync fails, unless `Validate=false`
  reason: The server drops the field, so a typo would pass for success

recreates-only-when-needed:
  section: Applying
  argo: '`Replace=true,Force=true` recreates on every sync, in the object''s own wave'
  ebbtide: Recreates only when necessary, in two passes. Jobs and Pods still rerun
  reason: A bound volume would hang, and needless recreation is downtime

recreation-is-proved-first:
  section: Applying
  argo: '`Replace=true,Force=true` deletes the object, and then finds that the new one is invalid'
  ebbtide: A dry run comes first, so the object is kept
  reason: A typo must not cost an object

force-alone-never-deletes:
  section: Applying
  argo: '`Force=true` alone deletes an object whose apply is refused'
  ebbtide: The sync fails, and names the options that permit recreation
  reason: The flag is also given to win a conflict, by people who expect no deletion

force-works-on-the-app:
  section: Applying
  argo: '`Force=true` is ignored on the app'
  ebbtide: Every option works on the app and on the object
  reason: One rule is easier to trust

replace-keeps-what-no-manifest-holds:
  section: Applying
  argo: '`Replace=true` drops finalizers and an autoscaler''s replicas'
  ebbtide: It keeps them, and never replaces a claim or volume
  reason: No manifest could restore them

taking-an-object-needs-leave:
  section: Applying
  argo: Takes over another app's object, with a warning
  ebbtide: Needs `TakeOver=true`
  reason: Two apps would fight over it

repeated-manifest-on-the-command-line:
  section: Applying
  argo: Of two manifests for one object, the last wins
  ebbtide: On the command line it is an error, unless they are the same
  reason: The loser is usually a mistake

options-in-any-case:
  section: Applying
  argo: Options are case-sensitive, and unknown ones are ignored
  ebbtide: Any case works. An unknown option warns, and a misspelt guard fails closed
  reason: '`prune=false` must not cost an object'

ignored-differences-on-the-command-line:
  section: Applying
  argo: '`ignoreDifferences` is in the Application'
  ebbtide: On the command line it is in a [rules file](options.md#declared-rules), without jq
  reason: There is no Application there
  read: pkg/apis/application/v1alpha1/types.go

config-in-use:
  section: Removing
  argo: Prunes objects that are in use
  ebbtide: Keeps them, and prunes config after rollouts
  reason: Old Pods must be able to restart

strangers-keep-a-namespace:
  section: Removing
  argo: Deletes a Namespace with all its contents
  ebbtide: Empties it first, and keeps it if it contains a [stranger](../start.md#words)
  reason: The app does not own that object

no-stranding:
  section: Removing
  argo: Deletes a controller that other apps' objects need
  ebbtide: Refuses
  reason: Those objects could never be deleted

background-deletion:
  section: Removing
  argo: Deletes in the foreground
  ebbtide: Deletes in the background, and tracks descendants by UID
  reason: Controllers rebuild children meanwhile, and the collector can be 30 s behind on a new kind

helm-keep:
  section: Removing
  argo: '`helm.sh/resource-policy: keep` does not prevent pruning'
  ebbtide: It does, unless the object has `Prune=true`
  reason: Helm keeps such objects

confirmation-concerns-a-due-prune:
  section: Removing
  argo: '`Prune=confirm` blocks a wave even with pruning off, and blocks deletion too'
  ebbtide: It affects only an actual prune, and is checked before any write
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
  ebbtide: Deletes them only with `DeleteCRDs=true`
  reason: It is safe once nobody else has objects of that kind

data-needs-consent:
  section: Removing
  argo: Prunes a claim, and its data with it
  ebbtide: Waits for [confirmation](applications.md#confirming-the-loss-of-data)
  reason: A rename must not cost a disk

an-unknown-cluster-holds-a-deletion:
  section: Removing
  argo: An Application whose cluster has no Secret loses its finalizers, and its objects remain
  ebbtide: The deletion [waits](controller.md#deleting-an-application)
  reason: The objects would leak unnoticed

helm-hooks-need-a-change:
  section: Hooks
  argo: Helm's hooks run on every sync
  ebbtide: They run only on a sync that changes something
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
  ebbtide: '[They cover those runs too](options.md#hooks)'
  reason: Old runs would pile up

hooks-keep-their-data:
  section: Hooks
  argo: '`BeforeHookCreation` deletes anything'
  ebbtide: It spares Namespaces, CRDs, strangers, and whatever holds a claim or is marked to be kept
  reason: Data would be lost on each sync

no-hook-finalizer:
  section: Hooks
  argo: A finalizer keeps a hook until its result is seen
  ebbtide: A watch, begun before the hook is created, sees the result
  reason: A killed command must leave no finalizer

all-hooks-follow-waves:
  section: Hooks
  argo: SyncFail and delete hooks ignore waves
  ebbtide: They follow them
  reason: Their weights were written for a reason

delete-hooks-from-the-record:
  section: Hooks
  argo: Delete hooks are rendered afresh, and retried
  ebbtide: They come from the [record](../start.md#words), and a failure stops the deletion
  reason: '`delete` has no source, and can be run again'
  read: controller/hook.go

post-delete-hooks-go:
  section: Hooks
  argo: PostDelete hooks may be left behind
  ebbtide: They are deleted with the app
  reason: Exit 0 means that nothing is left

removed-hooks-are-pruned:
  section: Hooks
  argo: A hook that was removed from the source is never pruned
  ebbtide: It is not drift, but the next pruning sync deletes it
  reason: Nothing else would remove it

resumed-job:
  section: Health
  argo: A Job that was suspended and resumed is Healthy while it runs
  ebbtide: It is Progressing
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

expired-jobs:
  section: Applications
  argo: A Job that its TTL removed is OutOfSync, and self-healing runs it again
  ebbtide: It is [not drift](replacing.md#jobs-with-a-ttl)
  reason: It was meant to be deleted

a-stuck-sync-gives-way:
  section: Applications
  argo: A stuck sync blocks later commits
  ebbtide: An automated app moves on to them
  reason: The later commit is usually the fix

new-options-earn-a-new-attempt:
  section: Applications
  argo: A failed revision is retried only if the source changes
  ebbtide: It is also retried if the destination or options change
  reason: They are as often at fault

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
  ebbtide: Only with [`--redis`](argocd-server.md#differences), in a project that permits any source and asks for no signatures. Otherwise it is an error
  reason: They would bypass the project's rules

children-have-health:
  section: Applications
  argo: A child Application has no health
  ebbtide: It has health once it has caught up with its spec, unless it is Missing and not automated, or no controller runs it
  reason: Waves should order children with no Lua

sets-elsewhere-borrow-less:
  section: Generators
  argo: A set in another namespace uses the controller's `GITHUB_TOKEN`, and the credentials of any repository
  ebbtide: It uses only its own tokens, and repositories of projects that admit its namespace
  reason: A team should not read another's repositories through a generator
  read: applicationset/generators/git.go

a-kind-that-arrives:
  section: Applications
  argo: A sync that failed for lack of a kind stays failed when the CRD arrives
  ebbtide: Automation tries it again at once
  reason: The CRD often comes from another app

a-malformed-project:
  section: Projects
  argo: Ignores an unknown field, a malformed pattern or a window of an unknown kind, and takes an unknown time zone for UTC
  ebbtide: The project permits nothing, or the window is closed
  reason: A misspelt restriction must not permit everything

denials-hold:
  section: Projects
  argo: A denial misses an address with another port or user name, a namespace whose entry gives the cluster by `name`, and an app that names its cluster differently from the window
  ebbtide: The denial covers those too
  reason: They are the same repository, namespace and cluster

misleading-addresses:
  section: Projects
  argo: Matches an address with `?`, `#`, `\`, `.` or `..` as it is written
  ebbtide: It matches only a lone `*`, in a list with no denials
  reason: The address may not lead where it seems to
  read: pkg/apis/application/v1alpha1/app_project_types.go

project-lists-as-meant:
  section: Projects
  argo: A final `/` in an address and the letter case of a kind matter. `{this,that}` is literal in a path or kind, and only cluster-scoped entries have a `name`
  ebbtide: Entries are [read as they were meant](projects.md#rules)
  reason: Such an entry would silently match nothing, or too much

a-missing-global-project:
  section: Projects
  argo: A missing global project is skipped, with those listed after it
  ebbtide: Projects that inherit from it permit nothing
  reason: Its denials would be lost

no-impersonation:
  section: Projects
  argo: '`destinationServiceAccounts` has no effect until impersonation is turned on'
  ebbtide: The project's apps neither sync nor delete
  reason: The project asks for narrower rights than the controller's

sync-overrun:
  section: Projects
  argo: A window has no `syncOverrun`
  ebbtide: With it, [a sync that began in time may finish](projects.md#sync-windows)
  reason: An app is not left half synced
  read: pkg/apis/application/v1alpha1/types.go

reconciled-at:
  section: Status
  argo: '`reconciledAt` changes at every poll'
  ebbtide: It changes on a change of state, a sync or a refresh
  reason: An idle controller writes no status
  read: controller/appcontroller.go

health-is-inline:
  section: Status
  argo: An object's health is stored only on request
  ebbtide: It is always in `status.resources`
  reason: There may be no Redis to read it from

messages:
  section: Status
  argo: A failed operation says that one or more tasks failed
  ebbtide: Failures and conditions have Ebbtide's own messages
  reason: They name the object and the remedy

operations-name-their-destination:
  section: Status
  argo: An automated operation has no `info`
  ebbtide: It has one entry, `Destination`
  reason: A changed destination must be noticed after a restart

links-on-descendants:
  section: Status
  argo: '`summary.externalURLs` has the links of every descendant'
  ebbtide: Of descendants, only Pods, Ingresses and the kinds that own those count
  reason: It would take a watch on every kind in the cluster
  read: controller/cache/info.go

inferred-deletion-order:
  section: ApplicationSets
  argo: With no `deletionOrder`, apps are deleted all at once
  ebbtide: '[The order is inferred](applicationsets.md#deletion-order)'
  reason: A platform's tiers need each other

reverse-however-apps-leave:
  section: ApplicationSets
  argo: '`Reverse` deletes one app every 10 s without waiting for it, and only when the set is deleted in the background'
  ebbtide: It deletes a step at a time, whatever caused the deletion
  reason: A cluster is usually removed by dropping out of a generator

apps-in-no-step:
  section: ApplicationSets
  argo: Under `Reverse`, apps in no step are deleted last
  ebbtide: They are deleted first
  reason: Such apps are rarely the platform

invalid-deletion-order:
  section: ApplicationSets
  argo: An invalid deletion order is ignored
  ebbtide: It is reported, and no app is deleted
  reason: It was written to guard something

silent-generator:
  section: ApplicationSets
  argo: An empty result from a generator deletes every app
  ebbtide: That, or a mass removal, [waits for confirmation](applicationsets.md#guards)
  reason: An outage looks the same

deleted-cluster-secret:
  section: ApplicationSets
  argo: Deleting a cluster's Secret deletes its apps
  ebbtide: Ebbtide [asks what to do](../guides/retiring-a-cluster.md#deleting-the-secret)
  reason: Their objects could no longer be reached

step-at-an-old-revision:
  section: ApplicationSets
  argo: A rollout step may pass on health from the previous revision
  ebbtide: The revision is checked against the repository
  reason: Production would roll before staging

others-finalizers:
  section: ApplicationSets
  argo: An update overwrites an app's finalizers, except those of delete hooks
  ebbtide: Other controllers' finalizers are kept
  reason: The set does not own them

templated-project-signatures:
  section: ApplicationSets
  argo: A templated project's signature keys do not apply to a git generator
  ebbtide: Its apps are neither written nor deleted without a verified signature
  reason: An unsigned commit could delete them
  read: applicationset/generators/git.go

faulty-generators:
  section: Generators
  argo: A malformed `directories` pattern, or a plugin's reply with no list, gives no Applications
  ebbtide: It is an error, and nothing changes
  reason: A typo or an outage would delete them all

incomplete-generators:
  section: Generators
  argo: An entry with no generator gives nothing, and a cluster with no `server` gives an empty one
  ebbtide: Each is an error, and nothing changes
  reason: The apps that they generated would be deleted
  read: applicationset/generators/cluster.go

submodules-in-generators:
  section: Generators
  argo: '`directories`, and the newer `files`, look inside submodules'
  ebbtide: Without `--repo-server` it is an error, and nothing changes
  reason: Only the repo server fetches submodules
  read: reposerver/repository/repository.go

unsupported-in-generators:
  section: Generators
  argo: '`files` takes git''s `:(magic)` and `[:class:]`, times have methods, and a `templatePatch` takes `$retainKeys` and the directives for lists'
  ebbtide: Each is an error, and nothing changes
  reason: Not supported

password-hashes:
  section: Generators
  argo: Templates have `bcrypt` and `htpasswd`
  ebbtide: They are an error, and nothing changes
  reason: Each run would give a new hash, and so a new sync

go-types:
  section: Generators
  argo: 'These fail on Go''s types: `dig` or `hasKey` on labels, an element''s `values` merged over a generator''s, and a `templatePatch` of a map within `valuesObject`'
  ebbtide: They work
  reason: Their meaning is plain

credentials-in-parameters:
  section: Generators
  argo: A cluster's parameters include the annotation `kubectl.kubernetes.io/last-applied-configuration`, and any login in `server`
  ebbtide: Both are left out
  reason: They contain the cluster's credentials

clusters-of-one-name:
  section: Generators
  argo: Of clusters that have one name and different servers, `clusters` gives any one
  ebbtide: It gives them all
  reason: The choice can change between runs, which deletes the other cluster's apps

empty-first-document:
  section: Generators
  argo: A file that begins with an empty YAML document gives none of its parameters
  ebbtide: The first document with content is used
  reason: A stray `---` should not turn every value into `<no value>`

giteas-pages:
  section: Generators
  argo: Reads only the first page of Gitea's lists, by default 30 items
  ebbtide: Reads every page, so a large organization may get more Applications
  reason: An item that is pushed off the first page would lose its apps

giteas-empty-repository:
  section: Generators
  argo: On Gitea, an empty repository fails the whole scan
  ebbtide: It gives nothing, as on GitHub and GitLab
  reason: A new repository should not stop the set

repository-id:
  section: Generators
  argo: '`repository_id` is an integer, and a legacy template leaves its tag as written'
  ebbtide: It is text, and prints the same. For `printf "%d"` or `eq` with a number, write `int .repository_id`
  reason: Numbers in parameters are floats, and an id would print as `1e+06`

github-app-elsewhere:
  section: Generators
  argo: The GitHub App of an `appSecretName` signs in at any `api`
  ebbtide: Only at the host of its Secret's `githubAppEnterpriseBaseUrl`, or else `url`
  reason: Another host could use that signature to act as the App
