"""What could not be checked, and what is written to no effect."""

import unicodedata
from collections.abc import Iterator

from ebbtide.explain.lint.bundles import WHOLE_NUMBER, Member, Tool
from ebbtide.explain.lint.cluster import Cluster
from ebbtide.explain.lint.findings import ALL, IGNORE, Finding, Rule, Severity, ignored_by
from ebbtide.explain.lint.hooks import misspellings
from ebbtide.model import kinds
from ebbtide.model.annotations import HELM_WEIGHT, WAVE
from ebbtide.model.app import DNS_LABEL
from ebbtide.model.errors import OutOfSight
from ebbtide.model.objects import annotation
from ebbtide.model.options import Options, nearest
from ebbtide.needs.declared import DELETE_AFTER, DEPENDS_ON, named_in
from ebbtide.needs.pods import account_of
from ebbtide.plan.goals.hooks import hook_of

_WORDS = (ALL, *(rule.id for rule in Rule))


def check(cluster: Cluster) -> Iterator[Finding]:
    yield from _misspelt_accounts(cluster)
    yield from _misspelt_phases(cluster)
    for member in cluster.members:
        if member.ref.namespace and not DNS_LABEL.fullmatch(member.ref.namespace):
            reason = f"{member} is in {member.ref.namespace!r}, which no Namespace can be called"
            remedy = "Use up to 63 lower-case letters, digits and inner dashes"
            yield Finding(Rule.MISSPELT_NAME, Severity.ERROR, member, None, reason, remedy)
        if member.unrendered:
            reason = f"{member} is not checked: {'; '.join(str(member.unrendered).splitlines())}"
            remedy = f"Mend that, or annotate it {IGNORE}: {Rule.NOT_RENDERED.id}"
            severity = Severity.WARNING if _is_out_of_sight(member.unrendered) else Severity.ERROR
            yield Finding(Rule.NOT_RENDERED, severity, member, None, reason, remedy)
        if member.bundle.rolling and member.step is None:
            reason = f"no step of {member.bundle.owner} selects {member}, so it is never synced"
            remedy = "Give it labels that a step matches"
            yield Finding(Rule.NEVER_SYNCED, Severity.WARNING, member, member.bundle.owner, reason, remedy)
        for complaint in _complaints(member):
            reason = f"{member}: {complaint}"
            yield Finding(Rule.IGNORED_ANNOTATION, Severity.WARNING, member, None, reason, "Correct it")


def _misspelt_accounts(cluster: Cluster) -> Iterator[Finding]:
    """A controller is known by its rights, so this slip would hide every finding about it."""
    accounts = {(ref.namespace, _bare(ref.name)): ref for ref, _ in cluster.index.of(kinds.SERVICE_ACCOUNT)}
    for ref in cluster.index.workloads:
        named = account_of(ref, cluster.index.templates[ref])
        meant = accounts.get((ref.namespace, _bare(named.name)))
        for member in cluster.copies(ref) if meant and not cluster.copies(named) else ():
            reason = f"{member} runs as {named.name!r}, which is absent, so its rights are unknown"
            account = cluster.find(meant, member)
            yield Finding(Rule.MISSPELT_NAME, Severity.WARNING, member, account, reason, "Correct it")


def _misspelt_phases(cluster: Cluster) -> Iterator[Finding]:
    bundles = dict.fromkeys(
        each for member in cluster.members for each in (member.bundle, member.child) if each
    )
    for member in (each for bundle in bundles for each in bundle.unapplied):
        for complaint in _hook_complaints(member):
            reason = f"{member} is never applied: {complaint}"
            yield Finding(Rule.IGNORED_ANNOTATION, Severity.WARNING, member, None, reason, "Correct it")


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).lower()))


def _hook_complaints(member: Member) -> list[str]:
    found: list[str] = []
    hook_of(member.body, found)
    return found if member.bundle.tool is Tool.HELM else [*found, *misspellings(member.body)]


def _complaints(member: Member) -> list[str]:
    found = _hook_complaints(member)
    argo = member.bundle.tool is Tool.ARGO_CD
    for key in (WAVE, HELM_WEIGHT) if argo else (HELM_WEIGHT,):
        if (value := annotation(member.body, key)) and not WHOLE_NUMBER.fullmatch(value):
            found.append(f"{key} is {value!r}, which {member.bundle.tool} does not take for a whole number")
    for item in (*(member.options if argo else ()), *(member.child.options if member.child else ())):
        read = Options.parse([item])
        if read.complaints:
            found.append(read.faults[0])
        elif [item] != read.spelt():
            found.append(f"Argo CD ignores the sync option {item!r}; write {', '.join(read.spelt())}")
    for key in (DEPENDS_ON, DELETE_AFTER):
        found += [f"{key} has {item!r}, which names no object" for item in named_in(member.body, key)[1]]
    for word in ignored_by(member):
        if word not in _WORDS:
            guess = nearest(word, _WORDS)
            found.append(f"{IGNORE} names no rule {word!r}" + (f"; did you mean {guess}?" if guess else ""))
    return found


def _is_out_of_sight(error: BaseException | None) -> bool:
    """Renderers and generators say which source an error is about by raising another in its place."""
    return error is not None and (isinstance(error, OutOfSight) or _is_out_of_sight(error.__context__))
