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
  ebbtide: The field is then the other's, and stays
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
  argo: "`Replace=true,Force=true` recreates on every sync, in the object's own wave"
  ebbtide: Only when it must, in two passes. Jobs and Pods still rerun
  reason: A bound volume would hang, and needless recreation is downtime
recreation-is-proved-first:
  section: Applying
  argo: "`Replace=true,Force=true` deletes the object, and then finds that the new one is invalid"
  ebbtide: A dry run comes first, and the object stays
  reason: A typo must not cost an object
force-alone-never-deletes:
  section: Applying
  argo: "`Force=true` alone deletes an object whose apply is refused"
  ebbtide: The sync fails, and names the options that permit recreation
  reason: The flag is also given to win a conflict, by people who expect no deletion
force-works-on-the-app:
  section: Applying
  argo: "`Force=true` is ignored on the app"
  ebbtide: Every option works on the app and on the object
  reason: One rule is easier to trust
replace-keeps-what-no-manifest-holds:
  section: Applying
  argo: "`Replace=true` drops finalizers and an autoscaler's replicas"
  ebbtide: It keeps them, and never replaces a claim or volume
  reason: Each would lose something that no manifest holds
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
  ebbtide: Any case; a warning; guards fail closed
  reason: "`prune=false` must not cost an object"
ignored-differences-on-the-command-line:
  section: Applying
  argo: "`ignoreDifferences` is in the Application"
  ebbtide: On the command line it is in a [rules file](options.md#declared-rules), without jq
  reason: There is no Application there
  read: pkg/apis/application/v1alpha1/types.go
