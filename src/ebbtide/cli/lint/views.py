"""Findings as text and as JSON."""

from collections import Counter
from typing import Any

from ebbtide.cli.plan_text import count
from ebbtide.cli.terminal import paint, plain
from ebbtide.explain.lint.bundles import Member, Tool
from ebbtide.explain.lint.findings import Finding, Severity
from ebbtide.explain.lint.fixing import Fix
from ebbtide.explain.lint.review import Review

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow"}


def text(review: Review, fix: Fix | None, tool: Tool) -> str:
    shown = [each for each in review.findings if not each.silenced]
    blocks = [_finding(each) for each in shown]
    if fix and fix.edits:
        blocks.append(
            "\n".join(
                _line(f"{each.origin}: {each} now has sync wave {wave}") for each, wave in fix.edits.items()
            )
        )
    tally = [count(review.count(severity), severity) for severity in Severity]
    if silenced := len(review.findings) - len(shown):
        tally.append(f"{silenced} silenced")
    summary = [paint(f"{count(review.objects, 'object')} in {tool}'s order: {', '.join(tally)}.", bold=True)]
    errors = [each for each in shown if each.severity is Severity.ERROR]
    fixable = Counter(each.severity for each in shown if each.fixable)
    if fix is None and fixable:
        mendable = (count(fixable[severity], severity) for severity in Severity if fixable[severity])
        summary.append(f"--fix can mend {' and '.join(mendable)}.")
    if fix and fix.edits:
        summary.append(f"Wrote {count(len(fix.edits), 'annotation')}.")
    if fix and not fix.fewest:
        summary.append("The needs were too tangled to search in full, so fewer annotations might do.")
    if fix and fix.patches:
        summary.append(
            f"The patch on standard output has waves for {count(len(fix.patches), 'rendered object')}."
        )
    if fix and (left := sum(not each.fixable for each in errors)):
        summary.append(f"No waves can mend {count(left, 'error')}.")
    return "\n\n".join([*blocks, " ".join(summary)])


def _line(words: str) -> str:
    return plain(words).replace("\n", "\\n")


def _finding(finding: Finding) -> str:
    label = paint(f"{finding.severity}:", _COLOURS[finding.severity], bold=True)
    rule = paint(f"[{finding.rule.id}]", dim=True)
    when = "" if finding.rule.operation == "read" else f"on {finding.rule.operation}, "
    lines = [f"{_line(str(finding.subject.origin))}: {label} {when}{_line(finding.reason)}. {rule}"]
    if other := finding.other:
        within = f", in {other.bundle.owner}" if other.bundle.owner else ""
        lines.append(_line(f"    {other.origin}: {other}{within}"))
    return "\n".join([*lines, _line(f"    {finding.remedy}.")])


def as_json(review: Review, fix: Fix | None, patch: str) -> dict[str, Any]:
    found: dict[str, Any] = {
        "objects": review.objects,
        "errors": review.count(Severity.ERROR),
        "warnings": review.count(Severity.WARNING),
        "findings": [
            {
                "rule": each.rule.id,
                "severity": each.severity,
                "operation": each.rule.operation,
                "object": _member(each.subject),
                "other": each.other and _member(each.other),
                "reason": f"{each.reason}.",
                "remedy": f"{each.remedy}.",
                "fixable": each.fixable,
                "silenced": each.silenced,
            }
            for each in review.findings
        ],
    }
    if fix:
        written, patched = (
            [{"object": _member(member), "wave": wave} for member, wave in waves.items()]
            for waves in (fix.edits, fix.patches)
        )
        found["fix"] = {"written": written, "patched": patched, "patch": patch, "fewest": fix.fewest}
    return found


def _member(member: Member) -> dict[str, Any]:
    owner = member.bundle.owner
    where = {"file": member.origin.file, "line": member.origin.line or None}
    return {**member.ref.to_dict(), **where, "app": owner and owner.ref.name}
