"""From requests to goals. Everything wrong with the input is found here, before any write."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ebbtide.model import kinds
from ebbtide.model.app import App, Delete, Request, Sync
from ebbtide.model.discovery import Discovery
from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.model.manifest import Manifest
from ebbtide.model.need import Need, Up
from ebbtide.model.objects import kind_of, table, text, version_of
from ebbtide.model.options import Options
from ebbtide.model.record import Record
from ebbtide.model.refs import Kind, Ref
from ebbtide.model.rules import Rule
from ebbtide.needs import declared
from ebbtide.needs.index import ObjectIndex
from ebbtide.needs.rbac import Rights
from ebbtide.plan.cycles import cycles
from ebbtide.plan.goals.discovery import BUILT_IN_ROLES, explain_unknown, find_loosely, with_crds
from ebbtide.plan.goals.goal import Desired, Goal, revision_of
from ebbtide.plan.goals.hooks import DELETE_PHASES, SUCCEEDED, Phase, hook_of, runs_on_deletion, wave_of
from ebbtide.plan.goals.normalise import normalise

_NAMING = "GROUP/namespaces/NAMESPACE/KIND/NAME or GROUP/KIND/NAME"
_LONGEST_NAME = 63  # A Job's name becomes a label of its Pods.


def resolve(
    requests: Sequence[Request],
    served: Discovery,
    records: Mapping[str, Record],
    shipped_rules: Sequence[Rule] = (),
    suffix: str = "xxxxx",
) -> list[Goal]:
    """`suffix` ends the name of each hook that has only a `generateName`."""
    discovery = with_crds(served, (manifest.body for r in requests for manifest in r.app.manifests))
    problems: list[Problem] = []
    goals: list[Goal] = []
    given = Counter(request.app.instance for request in requests)
    for request in requests:
        if given[request.app.instance] > 1:
            problems.append(Problem(f"app {request.app} is given twice"))
        record = records.get(request.app.instance, Record())
        goals.append(_goal(request, record, discovery, tuple(shipped_rules), suffix, problems))
    problems += _unknown_kinds(goals, discovery)
    problems += _declared_cycles(goals, discovery)
    if problems:
        raise InputError(
            sorted(problems, key=lambda p: (p.origin.file, p.origin.line) if p.origin else ("", 0))
        )
    return goals


def _goal(
    request: Request,
    record: Record,
    discovery: Discovery,
    rules: tuple[Rule, ...],
    suffix: str,
    problems: list[Problem],
) -> Goal:
    app, policy, warnings = request.app, request.app.policy, list(request.app.options.complaints)
    rules += policy.rules
    if isinstance(request, Delete):
        # An Application says for itself what its options are, and where its source can be read, its hooks.
        options = app.options if policy.instance else app.options.over(Options.parse(record.options))
        stored = [Manifest(body, Origin(f"the record of {app}")) for body in record.delete_hooks]
        if policy.instance and app.manifests:
            stored = [each for each in app.manifests if runs_on_deletion(each.body)]
        suffix = record.hook_suffix if record.operation == "delete" and record.hook_suffix else suffix
        hooks, _ = _wanted(app, stored, options, discovery, suffix, problems, [])
        phases = frozenset(
            phase
            for phase in DELETE_PHASES
            if phase.title not in record.finished_hooks and not options.on("SkipHooks")
        )
        rules += tuple(rule for rule in record.rules if rule not in app.rules) + app.rules
        return Goal(
            app,
            record,
            options,
            rules,
            {},
            tuple(hooks),
            phases,
            deleting=True,
            suffix=suffix,
            warnings=tuple(warnings),
        )
    suffix = record.hook_suffix if _resumes(request, record) else suffix
    wanted, repeated = _wanted(app, app.manifests, app.options, discovery, suffix, problems, warnings)
    hooked = not app.options.on("SkipHooks") and policy.hooks and policy.only is None and not policy.comparing
    goal = Goal(
        app,
        record,
        app.options,
        rules + app.rules,
        objects={w.ref: w for w in wanted if w.hook is None},
        hooks=tuple(w for w in wanted if w.hook and w.hook.phases),
        phases=frozenset({Phase.PRE_SYNC, Phase.SYNC, Phase.POST_SYNC} if hooked else ()),
        skipped=frozenset(w.ref for w in wanted if w.hook and not w.hook.phases),
        spent=SUCCEEDED,
        prune=request.prune,
        wait=request.wait,
        allow_empty=request.allow_empty,
        suffix=suffix,
        warnings=tuple(warnings),
        repeats=tuple(f"{ref} is in the sources more than once, and the last one counts" for ref in repeated),
    )
    return _with_created_namespace(goal, discovery)


def _resumes(request: Sync, record: Record) -> bool:
    """Whether this is the same try of the same sync, which was cut short."""
    policy = request.app.policy
    if not record.attempt or record.operation == "delete" or policy.comparing or not policy.resumes:
        return False
    return record.attempt == (policy.attempt or revision_of(request.app, prune=request.prune))


def _with_created_namespace(goal: Goal, discovery: Discovery) -> Goal:
    """Add, untracked, each Namespace that CreateNamespace=true asks for and no manifest gives."""
    names = [
        w.ref.namespace
        for w in (*goal.objects.values(), *goal.hooks)
        if Options.of(w.body).on("CreateNamespace")
    ]
    if goal.options.on("CreateNamespace"):
        names.append(goal.app.namespace)
    objects = dict(goal.objects)
    for ref in (kinds.NAMESPACE.ref("", name) for name in names if name):
        body = normalise({"metadata": goal.app.policy.namespace_metadata}, ref, "v1", {})
        resource = discovery.find(kinds.NAMESPACE)
        objects.setdefault(
            ref, Desired(ref, body, Origin("CreateNamespace=true"), resource, Options(), tracked=False)
        )
    return replace(goal, objects=objects)


def _wanted(
    app: App,
    manifests: Sequence[Manifest],
    options: Options,
    discovery: Discovery,
    suffix: str,
    problems: list[Problem],
    warnings: list[str],
) -> tuple[list[Desired], list[Ref]]:
    """The app's objects and hooks, and which of them a later source overrides."""
    repeated: list[Ref] = []
    found: dict[Ref, Desired] = {}
    skipped: list[Desired] = []
    for manifest in manifests:
        body, faults = manifest.body, list[str]()
        kind = kind_of(body)
        resource = find_loosely(discovery, kind, version_of(body))
        hook, wave, own = hook_of(body, faults), wave_of(body, faults), Options.of(body)
        name, prefix = text(body, "metadata.name"), ""
        if not name:
            prefix = text(body, "metadata.generateName")
            # Hooks may share a prefix.
            tail = f"{suffix}{sum(1 for other in found.values() if other.generate_name) or ''}"
            name = prefix[: _LONGEST_NAME - len(tail)] + tail
            if hook is None:
                faults.append("only a hook may have generateName in place of a name")
        namespace = text(body, "metadata.namespace") or app.namespace
        kind = resource.kind if resource else kind
        # A kind has one scope, whichever of its versions are served.
        scoped = resource or discovery.find(kind)
        ref = Ref(kind, namespace if scoped is None or scoped.namespaced else "", name)
        for key in (declared.DEPENDS_ON, declared.DELETE_AFTER):
            for item in declared.named_in(body, key)[1]:
                faults.append(f"{key} has {item!r}; expected {_NAMING}")
        if resource and resource.namespaced and not namespace:
            faults.append("it names no namespace, and neither does the Application's destination")
        sent = normalise(body, ref, resource.api_version if resource else body["apiVersion"], app.stamp(ref))
        wanted = Desired(
            ref,
            sent,
            manifest.origin,
            resource,
            own.over(options),
            wave,
            hook,
            prefix,
            string_keys=tuple(table(body, "stringData")),
        )
        if hook and not hook.phases:
            skipped.append(wanted)
        else:
            earlier = found.setdefault(ref, wanted)
            if earlier is not wanted and app.policy.instance:  # Several sources override one another so.
                found[ref] = wanted
                repeated.append(ref)
            elif earlier is not wanted and earlier.body != sent:
                faults.append(f"it is also at {earlier.origin}, with different content")
        if faults or own.complaints:
            problems += [Problem(f"{ref}: {fault}", manifest.origin) for fault in faults]
            warnings += [f"{manifest.origin}: {ref}: {complaint}" for complaint in own.complaints]
    return [*found.values(), *skipped], repeated


def providers(index: ObjectIndex, kind: Kind) -> list[Ref]:
    """What could make a kind appear at run time: an APIService for its group, or whatever may create CRDs."""
    if kind.built_in:
        return []
    rights = index.memoised(Rights)
    return [ref for ref, obj in index.of(kinds.API_SERVICE) if text(obj, "spec.group") == kind.group] + [
        ref
        for ref in rights.grants
        if rights.may(ref, "create", kinds.CRD.group, "customresourcedefinitions")
    ]


def _unknown_kinds(goals: list[Goal], discovery: Discovery) -> Iterator[Problem]:
    unknown = [
        w
        for goal in goals
        # An Application that has such an object is merely OutOfSync. Its sync is what fails.
        if not (goal.deleting or goal.app.policy.comparing)
        for w in (*goal.objects.values(), *goal.hooks)
        if not w.resource
    ]
    if not unknown:
        return

    objects = {w.ref: w.body for goal in goals for w in (*goal.objects.values(), *goal.hooks)}
    index = ObjectIndex(BUILT_IN_ROLES | objects, discovery)
    unserved: dict[tuple[Kind, str], list[Desired]] = defaultdict(list)
    for wanted in unknown:
        kind, version = wanted.ref.kind, version_of(wanted.body)
        expected = wanted.options.on("SkipDryRunOnMissingResource") and not kind.built_in
        if not expected and ((kind, version) in unserved or not providers(index, kind)):
            unserved[kind, version].append(wanted)
    for (kind, version), group in unserved.items():
        subjects = tuple((each.ref, each.body["apiVersion"]) for each in group)
        yield Problem(explain_unknown(discovery, kind, version), group[0].origin, subjects)


def _declared_cycles(goals: list[Goal], discovery: Discovery) -> Iterator[Problem]:
    wanted = {ref: w for goal in goals for ref, w in goal.objects.items()}
    rules = [rule for goal in goals for rule in goal.app.rules]
    needs = list(declared.needs(ObjectIndex({ref: w.body for ref, w in wanted.items()}, discovery, rules)))
    by_pair: dict[tuple[Ref, Ref], Need] = {(n.subject, n.target): n for n in needs}
    for cycle in cycles(by_pair):
        edges = [by_pair[pair] for pair in zip(cycle, [*cycle[1:], cycle[0]], strict=True)]
        when = "" if all(need.up is not Up.NOTHING for need in edges) else " on deletion"
        chain = "; ".join(need.evidence for need in edges)
        yield Problem(f"declared needs form a cycle{when}: {chain}", wanted[cycle[0]].origin)
