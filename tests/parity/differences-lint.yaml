a-malformed-project:
  section: Projects
  argo: Passes over an unknown field, a malformed pattern or a window of an unknown kind, and takes an unknown time zone for UTC
  ebbtide: The project permits nothing, or the window is closed
  reason: A misspelt guard must not be an open door
denials-hold:
  section: Projects
  argo: A denial misses an address with another port or user name, a namespace whose entry gives the cluster by `name`, and an app that gives its cluster otherwise than the window does
  ebbtide: It holds for those too
  reason: They are the same repository, namespace and cluster
misleading-addresses:
  section: Projects
  argo: Matches an address with `?`, `#`, `\`, `.` or `..` as it is written
  ebbtide: It matches only a lone `*`, in a list with no denials
  reason: It may lead elsewhere than it reads
  read: pkg/apis/application/v1alpha1/app_project_types.go
project-lists-as-meant:
  section: Projects
  argo: A final `/` counts in an address, and letter case in a kind. `{this,that}` is no pattern in a path or a kind, and only cluster-scoped entries have a `name`
  ebbtide: Entries are [read as they were meant](projects.md#rules), to permit and to deny
  reason: Such an entry would silently match nothing, or too much
a-missing-global-project:
  section: Projects
  argo: A global project that does not exist is passed over, with those listed after it
  ebbtide: Its heirs permit nothing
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
an-unknown-cluster-holds-a-deletion:
  section: Removing
  argo: An Application whose cluster has no Secret loses its finalizers, and its objects stay
  ebbtide: The deletion [waits](controller.md#deleting-an-application)
  reason: The objects would leak unnoticed
