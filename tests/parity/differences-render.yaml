unreadable-manifests:
  section: Rendering
  argo: Skips a manifest that has lost its `kind`, a Git LFS pointer, and an encrypted or binary `.yaml` file
  ebbtide: An [error that names the file](repositories.md#what-is-rendered)
  reason: The file's objects would be pruned
misread-manifests:
  section: Rendering
  argo: Drops the first of two objects with no `---` between them, a document after `...`, and an object with a top-level `items` that is null. Replaces bytes that are not UTF-8
  ebbtide: Keeps the object with `items`, and [refuses the rest](sources.md#yaml)
  reason: An object would be pruned, or its text changed, in silence
invalid-objects:
  section: Rendering
  argo: Renders an object with no name, or with a label that is not text
  ebbtide: An error, with file and line
  reason: The API server would refuse the object
malformed-patterns:
  section: Rendering
  argo: A `directory.include` with a `{` and no `}` can match nothing
  ebbtide: An error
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
  argo: 3.4 ignores `tagPrefix` and `directory.disableExtensionFilter`, and its CRD drops them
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
  ebbtide: It [keeps its live value](sources.md#generated-values)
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
  reason: The login would go to a stranger
  read: util/db/repository_secrets.go
local-addresses:
  section: Rendering
  argo: Reads a `file://` repository
  ebbtide: Local addresses are off by default
  reason: An Application could read the controller's disk
kustomize-versions:
  section: Rendering
  argo: "`kustomize.version: v5` runs what `kustomize.path.v5` in `argocd-cm` names"
  ebbtide: Runs `kustomize-v5` from `PATH`
  reason: Those paths are in the image of Argo CD's repo server
submodules:
  section: Rendering
  argo: Fetches git submodules
  ebbtide: An error for a source that would read one
  reason: Not supported, and an empty folder would prune its objects
rendering-plugins:
  section: Rendering
  argo: Runs config management plugins and, if `kustomize.buildOptions` say so, Kustomize's
  ebbtide: An error for the first. The options for the second are left out, with a warning
  reason: A repository cannot run programs in the controller
  read: reposerver/repository/repository.go
cloud-credentials:
  section: Rendering
  argo: Takes GitHub App, Google Cloud and Azure credentials, and `enableLfs`
  ebbtide: An [error](repositories.md#not-supported)
  reason: Not supported
  read: pkg/apis/application/v1alpha1/repository_types.go
