# Each case holds fields of a set's spec, and may have these too:
#   legacy: true      no Go templates
#   show              the template of an annotation, which by default shows all the parameters
#   metadata, spec    fields of the template
# REPO and API stand for the addresses of what fleet.py serves.

parts:
- &prod {clusters: {selector: {matchLabels: {env: prod}}}}
- &dev {clusters: {selector: {matchLabels: {env: dev}}}}
- &git {repoURL: REPO, revision: main}
- &github {api: API, owner: team, repo: web, tokenRef: {secretName: fleet, key: token}}
- &gitlab {api: API, project: "7", tokenRef: {secretName: fleet, key: token}}
- &plugin {configMapRef: {name: fleet}, input: {parameters: {text: a, map: {k: [1]}}}}
- &one {list: {elements: [{a: b}]}}

# The same Applications, in the same order.
ordered:
  list:
    generators: [list: {elements: [{z: 1, m: {a: [1.5, null]}}, {z: 12345678}], elementsYaml: "- {z: yes}"}]
  list, legacy:
    legacy: true
    show: "{{a}} {{ values.v }} {{none}} {{}}"
    generators: [list: {elements: [{a: "{{b}}", b: c, values: {v: w}}]}]
  elementsYaml, legacy:
    legacy: true
    show: "{{a}} {{n}} {{m.k}} {{values.v}}"
    generators: [list: {elements: [], elementsYaml: "[{a: b, 'n': 1, m: {k: v}, values: {v: w}}]"}]
  elementsYaml in a matrix, legacy:
    legacy: true
    show: "{{i}} {{m}} {{m.k}} {{l}} {{z}}"
    generators:
    - matrix:
        generators: [*one, list: {elements: [], elementsYaml: "[{i: 1, m: {k: v, a: [2]}, l: [a, b], z: null}]"}]
  elementsYaml of two documents:
    generators: [list: {elements: [], elementsYaml: "- {a: b}\n---\n- {a: c}"}]
  an empty element: {generators: [list: {elements: [{}]}]}
  an empty element, patched:
    generators: [list: {elements: [{}]}]
    templatePatch: "metadata: {labels: {a: '{{ print 1 }}'}}"
  no elements: {generators: [list: {elements: []}]}
  generators in one entry:
    show: "{{ .a }} {{ .name }} {{ .app }} {{ .number }}"
    generators:
    - plugin: *plugin
      pullRequest: {github: *github, filters: [titleMatch: "1"]}
      matrix: {generators: [*one, *dev]}
      git: {<<: *git, files: [path: root.yaml]}
      clusters: {selector: {matchLabels: {env: prod}}, template: {metadata: {name: own}, spec: {}}}
      list: {elements: [{a: b}, {a: c}]}
      selector: {matchExpressions: [{key: a, operator: NotIn, values: [c]}]}

  a cluster: {generators: [*prod, *dev]}
  a cluster, legacy:
    legacy: true
    show: "{{name}} {{nameNormalized}} {{server}} {{project}} {{metadata.labels.x.io/y}} {{metadata.annotations.zone}}"
    generators: [*prod, *dev]
  in-cluster: {generators: [{clusters: {values: {v: "{{ .name }}"}}, selector: {matchLabels: {name: in-cluster}}}]}
  two Secrets of one cluster: {generators: [clusters: {selector: {matchLabels: {env: twin}}}]}
  absent labels and annotations:
    show: '{{ .metadata.labels.no }} {{ index .metadata.labels "no" }} {{ .metadata.annotations }} {{ keys .metadata | len }}'
    generators: [*prod, *dev]
  missingkey=zero:
    goTemplateOptions: [missingkey=zero]
    show: "{{ .metadata.labels.no }} {{ .no }} {{ .values.no }}"
    generators: [clusters: {selector: {matchLabels: {env: prod}}, values: {a: b}}]
  flatList:
    generators: [clusters: {flatList: true, selector: {matchLabels: {env: prod}}, values: {v: "{{ .name }}"}}]
  flatList ends with in-cluster:
    show: "{{ (last .clusters).name }}"
    generators: [clusters: {flatList: true}]
  flatList of nothing:
    show: "{{ toJson . }} {{ len .clusters }} {{ .clusters }} {{ toYaml .clusters }}"
    generators: [clusters: {flatList: true, selector: {matchLabels: {env: none}}}]
  flatList, legacy: {legacy: true, show: "{{clusters}} {{name}}", generators: [clusters: {flatList: true}]}

  directories: {generators: [git: {<<: *git, directories: [path: "*", path: "*/*", path: "*/*/*"]}]}
  directories, legacy:
    legacy: true
    show: "{{p.path}} {{p.path[1]}} {{p.path.basename}} {{p.path.basenameNormalized}} {{values.v}}"
    generators:
    - git:
        <<: *git
        pathParamPrefix: p
        values: {v: "{{p.path[0]}}"}
        directories: [{path: apps/web, exclude: true}, path: "apps/*"]
  directory patterns:
    show: "{{ .path.path }}"
    generators:
    - git: {<<: *git, directories: [path: "apps/[!w]*"]}
    - git: {<<: *git, directories: [path: "apps/[^w]*"]}
    - git: {<<: *git, directories: [path: "apps/**", {path: "apps/?eb", exclude: true}]}
    - git: {<<: *git, directories: [path: "apps/*/", path: "./apps", path: ".", path: "linked/*"]}
    - git: {<<: *git, directories: [path: 'apps/we\b'], files: [path: root.yaml]}
  files: {generators: [git: {<<: *git, files: [path: "apps/*/config.*", path: root.yaml]}]}
  files, legacy:
    legacy: true
    show: "{{app}} {{big}} {{size.hot}} {{zones.1.name}} {{none}} {{hole}} {{n}} {{path}} {{path[0]}} {{path.filenameNormalized}} {{values.a}}"
    generators: [git: {<<: *git, files: [path: "apps/*/config.*", path: root.yaml]}]
  files with values:
    generators: [git: {<<: *git, pathParamPrefix: p, values: {v: "{{ .app }}"}, files: [path: "apps/web-2"]}]
  file patterns:
    show: "{{ .path.path }}/{{ .path.filename }}"
    generators:
    - git: {<<: *git, files: [path: "**/config.yaml", {path: "*/deep/*", exclude: true}]}
    - git: {<<: *git, files: [path: "./apps/web/", path: "apps/[!w.]*/*.json", path: "linked/*"]}
    - git: {<<: *git, files: [path: "apps/**/**/config.yaml", path: "apps/{web,x}/config.yaml"]}
  odd files: {generators: [git: {<<: *git, files: [path: "odd/*"]}]}
  a null item: {generators: [git: {<<: *git, files: [path: rare/null-item.yaml]}]}
  a repeated key: {generators: [git: {<<: *git, files: [path: rare/twice.yaml]}]}

  selectors:
    show: "{{ .app }}{{ .name }}{{ .path.path }}"
    generators:
    - {git: {<<: *git, files: [path: "apps/*.yaml"]}, selector: {matchLabels: {zones.1.name: b, none: <nil>}}}
    - {git: {<<: *git, files: [path: "apps/*.yaml"]}, selector: {matchLabels: {big: "1.2345678e+07", size.hot: "true"}}}
    - {<<: *prod, selector: {matchLabels: {metadata.labels.env: prod}}}
  selectors on lists of text:
    show: "{{ .number }}{{ .path.path }}"
    generators:
    - {git: {<<: *git, directories: [path: "apps/*"]}, selector: {matchLabels: {path.segments.1: web}}}
    - {git: {<<: *git, directories: [path: "apps/*"]}, selector: {matchLabels: {path.segments: "[apps web-2]"}}}
    - {pullRequest: {github: *github}, selector: {matchLabels: {labels.0: preview}}}
    - {pullRequest: {github: *github}, selector: {matchLabels: {labels: "[]"}}}

  matrix:
    generators:
    - matrix:
        generators:
        - git: {<<: *git, files: [path: "apps/web/*"]}
        - clusters: {selector: {matchLabels: {env: "{{ .env }}"}}}
  matrix with values of both:
    generators:
    - matrix:
        generators:
        - clusters: {selector: {matchLabels: {env: prod}}, values: {a: first, b: first}}
        - git: {<<: *git, files: [path: root.yaml], values: {b: second, c: "{{ .app }} {{ .name }}"}}
  matrix with values of both, legacy:
    legacy: true
    show: "{{values.c}}"
    generators:
    - matrix: {generators: [*prod, git: {<<: *git, files: [path: root.yaml], values: {c: "{{app}} {{name}}"}}]}
  values in a nested second child:
    generators:
    - matrix:
        generators:
        - *one
        - matrix:
            generators:
            - clusters: {selector: {matchLabels: {env: dev}}, values: {v: "{{ .a }} {{ .name }}"}}
            - {list: {elements: [{k: b}, {k: c}]}, selector: {matchLabels: {k: "{{ .a }}"}}}
  a second child's elements:
    generators:
    - matrix:
        generators:
        - git: {<<: *git, files: [path: apps/web/deep]}
        - list:
            elements: [{"{{ .app }}": "{{ .env }}", gone: null, m: {gone: null}, l: [null], values: {v: "{{ .app }}"}}]
            elementsYaml: "{{ toJson .zones }}"
  an empty first element:
    generators: [matrix: {generators: [list: {elements: [{}]}, list: {elements: [{a: "{{ .b }}"}]}]}]
  matrix of unlike shapes:
    generators:
    - matrix:
        generators:
        - list: {elements: [{k: ""}, {k: 0}, {k: null}, {k: []}, {k: [1]}, {k: {}}, {k: {a: 1}}, {k: s}]}
        - list: {elements: [{k: t}, {k: ""}, {k: []}, {k: [2]}, {k: {}}, {k: {b: 2}}]}
  values over an element's:
    generators:
    - matrix:
        generators:
        - clusters: {selector: {matchLabels: {env: dev}}, values: {a: b}}
        - list: {elements: [{values: {c: 1}}]}
    show: '{{ toJson .values }} {{ index .values "none" }}'
  a dotted merge key:
    generators:
    - merge:
        mergeKeys: [values.k]
        generators:
        - clusters: {selector: {matchLabels: {env: prod}}, values: {k: a}}
        - list: {elements: [{values.k: a, extra: given}]}
  a dotted merge key, legacy:
    legacy: true
    show: "{{extra}} {{name}}"
    generators:
    - merge:
        mergeKeys: [values.k]
        generators:
        - clusters: {selector: {matchLabels: {env: prod}}, values: {k: a}}
        - list: {elements: [{values.k: a, extra: given, name: other}]}
  a merge key that none has:
    generators: [merge: {mergeKeys: [m.k], generators: [list: {elements: [m: {k: a}]}, list: {elements: [m: {k: b}]}]}]
  merge keys that are numbers and maps:
    generators:
    - merge:
        mergeKeys: [i]
        generators: [list: {elements: [i: 1]}, list: {elements: [], elementsYaml: "[{i: 1.0, x: 1}, {i: '1', z: 1}]"}]
    - merge:
        mergeKeys: [values]
        generators:
        - list: {elements: [values: {k: a}]}
        - clusters: {selector: {matchLabels: {env: dev}}, values: {k: a}}

  plugin: {generators: [plugin: {<<: *plugin, values: {v: "{{ .n }}"}}, plugin: {configMapRef: {name: fleet}}]}
  plugin, legacy:
    legacy: true
    show: "{{n}} {{deep.list.1.a}} {{deep.none}} {{generator.input.parameters.text}} {{generator}}"
    generators: [plugin: *plugin]
  a plugin's input:
    show: "{{ .generator.input.parameters.text }} {{ toYaml .generator.input.parameters }} {{ toJson .generator.input.parameters.map }} {{ toString .generator.input.parameters.text.Raw }}"
    generators: [plugin: *plugin]
  github: {generators: [pullRequest: {github: *github, values: {v: "{{ .labels }}"}}]}
  github, legacy:
    legacy: true
    show: "{{number}} {{labels}} {{branch_slug}} {{author}}"
    generators: [pullRequest: {github: {<<: *github, labels: [b]}}]
  gitlab: {generators: [pullRequest: {gitlab: *gitlab}]}
  two hosts: {generators: [pullRequest: {gitlab: *gitlab, github: *github}], show: "{{ .head_sha }}"}
  filters:
    show: "{{ .number }}"
    generators:
    - pullRequest: {github: *github, filters: [{branchMatch: "(?i)^FIX", targetBranchMatch: '\d'}, titleMatch: "[34]$"]}
  a repository that is not found:
    generators: [pullRequest: {github: {<<: *github, repo: gone}, continueOnRepoNotFoundError: true}]

  empty fields:
    metadata: {labels: {empty: ""}, namespace: other}
    spec:
      destination: {server: https://kubernetes.default.svc, name: "", namespace: '{{ "" }}'}
      revisionHistoryLimit: 0
      ignoreDifferences: [{group: "", kind: Service, jsonPointers: []}]
      info: [{name: a, value: ""}]
      syncPolicy: {automated: {prune: false}, syncOptions: [], retry: {limit: 0, backoff: {factor: 0, duration: ""}}}
      source: null
      sources:
      - {repoURL: REPO, path: "", ref: r, directory: {recurse: false, jsonnet: {}}}
      - repoURL: REPO
        path: a
        helm:
          values: ""
          valueFiles: []
          parameters: [{name: a, value: "", forceString: false}]
          valuesObject: {a: "", b: null, c: {}, d: [null, {e: null}], f: 1.0, g: 9007199254740993, "{{ .a }}": false}
      - repoURL: REPO
        path: a
        kustomize:
          commonLabels: {a: ""}
          images: []
          replicas: [{name: a, count: 0}]
          patches: [{patch: p, target: {group: "", kind: A}, options: {a: false}}]
      - {repoURL: REPO, path: a, directory: {jsonnet: {extVars: [{name: a, value: "", code: false}]}}}
  a generator's template:
    metadata: {labels: {a: set, b: set}, finalizers: [example.com/set]}
    spec:
      syncPolicy: {automated: {prune: true}, syncOptions: [A=a]}
      source: {repoURL: REPO, path: a, helm: {valuesObject: {a: 1}, valueFiles: [a]}}
    generators:
    - list:
        elements: [a: b]
        template:
          metadata: {labels: {a: "", b: own, c: ""}, finalizers: [example.com/own]}
          spec:
            project: ""
            destination: {namespace: own}
            syncPolicy: {automated: {prune: false, selfHeal: false}, syncOptions: [B=b]}
            source: {repoURL: "", helm: {valuesObject: {b: 2}, valueFiles: []}, kustomize: {commonLabels: {a: ""}}}
    - list:
        elements: [a: b]
        template: {metadata: {}, spec: {source: {repoURL: "", helm: {valuesObject: {}}}}}
  preserved resources: {syncPolicy: {preserveResourcesOnDeletion: true}}
  a patch:
    spec: {syncPolicy: {automated: {prune: true}, syncOptions: [A=a]}}
    metadata: {labels: {a: b, c: d}}
    templatePatch: |
      metadata: {name: "{{ .a }}", labels: {a: null}}
      spec:
        project: other
        source: {path: "", helm: {valuesObject: {a: null, b: {c: 1}}}}
        syncPolicy: {automated: {$patch: replace, selfHeal: true}, syncOptions: [B=b]}
  a patch of nothing: {templatePatch: "{{ if .none }}spec: {}{{ end }}"}
  a patch of two documents: {templatePatch: "metadata: {name: one}\n---\nmetadata: {name: two}"}
  a patch that deletes: {spec: {syncPolicy: {automated: {}}}, templatePatch: "spec: {syncPolicy: {$patch: delete}}"}
  a patch that adds a finalizer: {templatePatch: "metadata: {finalizers: [example.com/a]}"}
  a patch that drops the finalizers: {templatePatch: "metadata: {finalizers: null}"}
  a patch of no finalizers: {templatePatch: "metadata: {finalizers: []}"}
  a patch that repeats a finalizer:
    metadata: {finalizers: [example.com/a, example.com/b]}
    templatePatch: "metadata: {finalizers: [example.com/c, example.com/b]}"
  a patch, legacy: {legacy: true, show: "", templatePatch: '{"spec": {"source": {"path": "{{a}}"}}}'}

  names:
    show: '{{ normalize "-İÉ_a.b-" }} {{ slugify "A_b  c.d" }} {{ slugify 6 "abc-defg" }} {{ slugify 6 false "abc-defg" }} {{ slugify 50 true "a" }}'
  yaml:
    show: '{{ toYaml . }} {{ fromYaml "a: [1, yes]" }} {{ fromYamlArray "[1e7]" }} {{ fromYaml "" }} {{ toYaml nil }}'
    generators: [list: {elements: [{i: 12345678, f: 0.5, s: "on", e: {}, t: "a\nb", z: null}]}]
  numbers:
    show: '{{ .i }} {{ int .i }} {{ eq .s 2.0 }} {{ add .s 1 }} {{ printf "%d %s" .s .s }} {{ .i | quote }}'
    generators: [list: {elements: [{i: 1000000, s: 2}]}]
  times:
    show: '{{ $t := toDate "2006-01-02T15:04:05Z07:00" "2024-03-04T05:06:07Z" }}{{ $t }} {{ toString $t }} {{ toJson $t }} {{ $t | dateModify "1.5s" }} {{ unixEpoch $t }} {{ toDate "2006-01-02T15:04Z07:00" "2024-03-04T05:06+02:00" }} {{ toDate "2006" "x" }} {{ date "2006" $t }}'
  bytes:
    show: '{{ "/+8=" | b64dec | b64enc }} {{ "/+8=" | b64dec | sha256sum }} {{ trunc 1 "é" | b64enc }} {{ trunc 3 "a€" | normalize }} {{ substr 1 3 "€a" | sha1sum }} {{ trunc -9 "ab" }}'

# The same Applications. Argo CD's order of clusters, and of a merge's results, changes from pass to pass.
unordered:
  every cluster:
    generators: [{clusters: {}, selector: {matchExpressions: [{key: name, operator: NotIn, values: [namesake, copied]}]}}]
  merge:
    generators:
    - merge:
        mergeKeys: [app, env]
        generators:
        - git: {<<: *git, files: [path: "apps/*.yaml"]}
        - list: {elements: [{app: web, env: prod, size: {cpu: 0, more: 1}, big: null}, {app: none, env: prod}]}
        - list: {elements: [{app: deep, env: dev, zones: []}, {app: web, env: prod, replicas: ""}]}
  a merge over a matrix's shared map:
    generators:
    - merge:
        mergeKeys: [app, env]
        generators:
        - matrix:
            generators:
            - list: {elements: [{app: a, first: {k: v}}, {app: b, first: {k: v}}]}
            - list: {elements: [{env: a, second: {k: v}}, {env: b, second: {k: v}}]}
        - list: {elements: [{app: a, env: a, first: {k: over}, second: {k: over}}]}

# Neither gives any Application.
refused:
  a number, legacy: {legacy: true, generators: [list: {elements: [a: 1]}]}
  a missing key: {goTemplateOptions: [missingkey=error], show: "{{ .none }}"}
  a withheld function: {show: '{{ env "HOME" }}'}
  a float beside an integer: {show: "{{ eq .i 2 }}", generators: [list: {elements: [i: 2]}]}
  an open tag, legacy: {legacy: true, show: "{{a}} {{a"}
  annotations that a cluster lacks: {show: '{{ index .metadata.annotations "a" }}', generators: [*dev]}
  a label that no cluster can have: {generators: [clusters: {selector: {matchLabels: {env: <no value>}}}]}
  a missing branch: {generators: [git: {repoURL: REPO, revision: none, directories: [path: "*"]}]}
  a file of text: {generators: [git: {<<: *git, files: [path: rare/text.yaml]}]}
  a link to a folder: {generators: [git: {<<: *git, files: [path: linked]}]}
  a matrix of three: {generators: [matrix: {generators: [*one, *one, *one]}]}
  a clash, legacy: {legacy: true, generators: [matrix: {generators: [*one, list: {elements: [a: c]}]}]}
  two generators in a child: {generators: [matrix: {generators: [*one, {<<: [*one, *dev]}]}]}
  a repeated merge key: {generators: [merge: {mergeKeys: [x], generators: [list: {elements: [a: b, a: c]}, *one]}]}
  a nested merge key:
    generators: [merge: {mergeKeys: [m.k], generators: [list: {elements: [m: {k: a}, m: {k: b}]}, *one]}]
  the first child's parameter in values:
    goTemplateOptions: [missingkey=error]
    generators: [matrix: {generators: [*one, git: {<<: *git, files: [path: root.yaml], values: {v: "{{ .a }}"}}]}]
  a faulty selector: {generators: [{<<: *one, selector: {matchExpressions: [{key: a, operator: In}]}}]}
  a faulty filter: {generators: [pullRequest: {github: *github, filters: [titleMatch: "("]}]}
  a repository that is not found: {generators: [pullRequest: {github: {<<: *github, repo: gone}}]}
  a label that is a number: {templatePatch: "metadata: {labels: {a: 1}}"}

# By the name of the intended difference. Ebbtide refuses these, and Argo CD gives this many Applications.
refused by Ebbtide:
  faulty-generators:
  - [0, {generators: [git: {<<: *git, directories: [path: "apps/["]}]}]
  - [0, {generators: [plugin: {configMapRef: {name: fleet-silent}}]}]
  unsupported-in-generators:
  - [1, {generators: [git: {<<: *git, files: [path: ":(glob)r*.yaml"]}]}]
  - [1, {generators: [git: {<<: *git, files: [path: "[[:lower:]]oot.yaml"]}]}]
  - [1, {templatePatch: "metadata: {$deleteFromPrimitiveList/finalizers: [a]}"}]
  - [1, {show: '{{ (toDate "2006" "2024").Year }}'}]
  password-hashes:
  - [1, {show: '{{ bcrypt "a" }}'}]

# Argo CD refuses these, and Ebbtide gives one Application.
refused by Argo CD:
  go-types:
  - {show: '{{ hasKey .metadata.labels "env" }}', generators: [*prod]}
  - {show: '{{ dig "labels" "env" "" .metadata }}', generators: [*prod]}
  - generators:
    - merge:
        mergeKeys: [name]
        generators:
        - clusters: {selector: {matchLabels: {env: dev}}, values: {a: b}}
        - list: {elements: [{name: staging, values: {a: c}}]}
  - spec: {source: {repoURL: REPO, path: a, helm: {valuesObject: {m: {a: 1}}}}}
    templatePatch: "spec: {source: {helm: {valuesObject: {m: {b: 2}}}}}"
