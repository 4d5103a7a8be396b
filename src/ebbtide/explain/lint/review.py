"""From bundles to findings, and to the gaps between waves that would mend them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ebbtide.explain.lint.bundles import Bundle, Member
from ebbtide.explain.lint.checks import CHECKS, pruning
from ebbtide.explain.lint.cluster import Cluster, Declared
from ebbtide.explain.lint.findings import Finding, Rule, Severity, is_silenced
from ebbtide.explain.lint.order import NO_WAVES, Demand, Gap, Verdict, judge, meeting, stays
from ebbtide.explain.lint.waves import compatible
from ebbtide.model import kinds
from ebbtide.model.discovery import Discovery
from ebbtide.model.grouping import grouped
from ebbtide.model.objects import table

_APP_HEALTH = "resource.customizations.health.argoproj.io_Application"
# Under these rules, an object that merely stays behind hangs nothing: its app's deletion still finishes.
_HARMLESS_IF_KEPT = (Rule.CONTROLLER_GOES_FIRST, Rule.REFERENCE_GOES_FIRST, Rule.DECLARED_ORDER)
_ONCE = (Rule.CONTROLLER_GOES_FIRST, Rule.BACKEND_NOT_READY)  # However many candidates an object has.

Judged = tuple[Demand, Verdict]


@dataclass(frozen=True, slots=True)
class Review:
    """`gaps` can all hold at once. They mend every fixable finding, and keep what is right as it is."""

    findings: list[Finding]
    gaps: list[Gap]
    objects: int

    def count(self, severity: Severity) -> int:
        return sum(each.severity is severity and not each.silenced for each in self.findings)


def review(root: Bundle, discovery: Discovery, declared: Declared, *, strict: bool = False) -> Review:
    """With `strict`, every warning is an error."""
    members = list(root.walk())
    found = [
        item
        for cluster in _clusters(members, discovery, declared)
        for check in CHECKS
        for item in check(cluster)
    ]
    judged = [_judged(item, strict) for item in found if isinstance(item, Demand)]
    gaps = _gaps(judged)
    findings = [item for item in found if isinstance(item, Finding)]
    findings += pruning.out_of_order(demand for demand, verdict in judged if verdict.met)
    findings = [replace(each, silenced=is_silenced(each.rule, each.subject, each.other)) for each in findings]
    findings += _unmet(judged, set(gaps))
    if strict:
        findings = [replace(each, severity=Severity.ERROR) for each in findings]
    findings.sort(key=lambda each: (each.subject.origin.file, each.subject.origin.line, each.severity))
    return Review(list(dict.fromkeys(findings)), gaps, len(members))


def _clusters(members: list[Member], discovery: Discovery, declared: Declared) -> Iterator[Cluster]:
    by_cluster = grouped((member.bundle.cluster, member) for member in members)
    settings = [
        table(each.body, "data")
        for each in members
        if (each.ref.kind, each.ref.name) == (kinds.CONFIG_MAP, "argocd-cm")
    ]
    awaits_apps = any(
        _APP_HEALTH in data or "argoproj.io/Application" in str(data.get("resource.customizations"))
        for data in settings
    )
    return (Cluster(each, discovery, declared, awaits_apps) for each in by_cluster.values())


def _judged(demand: Demand, strict: bool) -> Judged:
    verdict = judge(demand)
    if verdict.close and demand.severity:
        demand = replace(demand, severity=Severity.WARNING)
    if not verdict.met and demand.rule in _HARMLESS_IF_KEPT and demand.severity:
        pair = meeting(demand.subject, demand.target)
        if pair and stays(demand.subject, pair[0].bundle):
            demand = replace(demand, severity=Severity.WARNING)
    return replace(demand, severity=Severity.ERROR) if strict and demand.severity else demand, verdict


def _is_silenced(demand: Demand) -> bool:
    return is_silenced(demand.rule, demand.subject, demand.target, demand.cause)


def _is_error(demand: Demand) -> bool:
    return demand.severity is Severity.ERROR and not _is_silenced(demand)


def _gaps(judged: list[Judged]) -> list[Gap]:
    """What is safe already comes first, so that a fix never trades one finding for another.

    Warnings are mended too: a wave costs little, and a doubt may prove true.
    """
    ranked: tuple[list[Gap], ...] = ([], [], [], [], [], [])
    for demand, verdict in judged:
        if verdict.gap and _is_error(demand):
            ranked[0 if verdict.met else 1].append(verdict.gap)
        elif verdict.gap and verdict.met:
            ranked[2 if demand.severity else 3].append(verdict.gap)
        elif verdict.gap and (demand.severity or demand.wanted) and not _is_silenced(demand):
            ranked[4 if demand.severity else 5].append(verdict.gap)
    gaps = list(dict.fromkeys(gap for rank in ranked for gap in rank))
    edges = [(gap.high.place, gap.low.place, gap.size) for gap in gaps]
    kept = set(compatible(edges))
    return [gap for gap, edge in zip(gaps, edges, strict=True) if edge in kept]


def _unmet(judged: list[Judged], attainable: set[Gap]) -> Iterator[Finding]:
    groups = defaultdict(list)
    for demand, verdict in judged:
        if demand.severity and not verdict.met:
            cause = None if demand.rule in _ONCE else demand.cause or demand.target
            groups[demand.rule, demand.subject, cause, _is_silenced(demand)].append((demand, verdict))
    for (rule, subject, _, silenced), group in groups.items():
        errors = [each for each in group if each[0].severity is Severity.ERROR]
        severity, worst = (Severity.ERROR, errors) if errors else (Severity.WARNING, group)
        beyond = [each for each in worst if not each[1].gap or not (silenced or each[1].gap in attainable)]
        demand, verdict = (beyond or worst)[0]
        reason = f"{demand.why}. {verdict.order}"
        if others := len({each.target for each, _ in worst}) - 1:
            reason += f", and the same holds for {others} more that it needs"
        remedy = verdict.remedy
        if beyond and verdict.gap:
            remedy = (
                f"{NO_WAVES}: {verdict.gap.low} in turn needs {verdict.gap.high}. Split them, or use Ebbtide"
            )
        reason = f"{reason}. {demand.outcome}"
        yield Finding(rule, severity, subject, demand.target, reason, remedy, not beyond, silenced)
