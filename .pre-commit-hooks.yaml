# Order concerns a whole app, so the hook reads its sources and not just the changed files.
# Name those in `args`, such as [-f, manifests].
- id: ebbtide-lint
  name: ebbtide lint
  description: Find where Argo CD's or Helm's order would deadlock or lose data.
  entry: ebbtide lint
  args: [-f, .]
  language: python
  additional_dependencies: [gojsonnet]
  files: (?i)(\.(ya?ml|json|jsonnet|libsonnet|tpl)|(^|/)Kustomization)$
  pass_filenames: false
