faulty-generators:
  section: Generators
  argo: A malformed `directories` pattern, or a plugin's reply with no list, gives no Applications
  ebbtide: It is an error, and nothing changes
  reason: A slip or an outage would delete them all
incomplete-generators:
  section: Generators
  argo: An entry with no generator gives nothing, and a cluster with no `server` gives an empty one
  ebbtide: Each is an error, and nothing changes
  reason: The apps that came of them would be deleted
  read: applicationset/generators/cluster.go
submodules-in-generators:
  section: Generators
  argo: "`directories`, and the newer `files`, look inside submodules"
  ebbtide: It is an error, and nothing changes
  reason: Submodules are not supported
  read: reposerver/repository/repository.go
unsupported-in-generators:
  section: Generators
  argo: "`files` takes git's `:(magic)` and `[:class:]`, times have methods, and a `templatePatch` takes `$retainKeys` and the directives for lists"
  ebbtide: Each is an error, and nothing changes
  reason: Not supported
password-hashes:
  section: Generators
  argo: Templates have `bcrypt` and `htpasswd`
  ebbtide: They are an error, and nothing changes
  reason: Each pass would give another hash, and so another sync
go-types:
  section: Generators
  argo: "These fail on Go's types: `dig` or `hasKey` on labels, an element's `values` merged over a generator's, and a `templatePatch` of a map within `valuesObject`"
  ebbtide: They work
  reason: Their meaning is plain
credentials-in-parameters:
  section: Generators
  argo: A cluster's parameters hold the annotation `kubectl.kubernetes.io/last-applied-configuration`, and any login in `server`
  ebbtide: They are left out, so an Application that copies all the annotations loses that one
  reason: It holds the cluster's credentials
clusters-of-one-name:
  section: Generators
  argo: Of clusters that have one name and different servers, `clusters` gives any one
  ebbtide: It gives them all
  reason: Which one can change from pass to pass, and that deletes the other's apps
empty-first-document:
  section: Generators
  argo: A file that begins with an empty YAML document gives none of its parameters
  ebbtide: The first document that holds something counts
  reason: A stray `---` should not turn every value into `<no value>`
inferred-deletion-order:
  section: ApplicationSets
  argo: With no `deletionOrder`, apps go all at once
  ebbtide: "[Inferred order](applicationsets.md#deletion-order)"
  reason: A platform's tiers need each other
reverse-however-apps-leave:
  section: ApplicationSets
  argo: "`Reverse` takes one app every 10 s, and only when the set is deleted in the background"
  ebbtide: A step at a time, at once, however the apps leave
  reason: A cluster usually leaves by dropping out of a generator
apps-in-no-step:
  section: ApplicationSets
  argo: Under `Reverse`, apps in no step go last
  ebbtide: They go first
  reason: What has no declared place is rarely the platform
invalid-deletion-order:
  section: ApplicationSets
  argo: An invalid deletion order is ignored
  ebbtide: It is reported, and no app leaves
  reason: It was written to guard something
silent-generator:
  section: ApplicationSets
  argo: An empty answer deletes every app
  ebbtide: The apps of a generator that falls silent wait for confirmation, as does a mass removal
  reason: Outages look like that
deleted-cluster-secret:
  section: ApplicationSets
  argo: Deleting a cluster's Secret drops its apps
  ebbtide: It [asks](retiring.md#deleting-the-secret)
  reason: Their objects could no longer be reached
step-at-an-old-revision:
  section: ApplicationSets
  argo: A step may pass on health from the last revision
  ebbtide: It is checked against the repository
  reason: Production would roll before staging
others-finalizers:
  section: ApplicationSets
  argo: An update overwrites an app's finalizers, but for those of delete hooks
  ebbtide: Others' finalizers stay
  reason: They are not the set's
templated-project-signatures:
  section: ApplicationSets
  argo: A templated project's signature keys do not bind a git generator
  ebbtide: Its apps are neither written nor removed
  reason: An unsigned commit could delete them
  read: applicationset/generators/git.go
