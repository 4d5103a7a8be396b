"""Lint's errors on an install, judged against the truth about its finalizers.

The judging uses nothing of lint's. An error that neither the truth nor the manifests bear out is false.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from support.linting import WAVE, report


def lint_errors(name, bodies, namespace, finalized):
    """The messages of all errors, and of the false ones.

    `finalized` maps "Kind/namespace/name" or "Kind/name" to the truth about that object's finalizer:
    `removed_by`, and perhaps `reads`, `after` and `with`.
    """
    with TemporaryDirectory() as folder:
        source = Path(folder, f"{name}.yaml")
        source.write_text("".join(f"---\n{json.dumps(body, default=str)}\n" for body in bodies))
        findings = report(source, "-n", namespace)["findings"]
    install = _Install(bodies, namespace, finalized)
    errors = [each for each in findings if each["severity"] == "error" and not each["silenced"]]
    return _messages(errors), _messages(each for each in errors if not install.bears_out(each))


def _messages(findings):
    return [f"{each['reason']} [{each['rule']}]" for each in findings]


def _key(*parts):
    return "/".join(filter(None, parts))


def _listed(value):
    return [value] if isinstance(value, str) else list(value or ())


class _Install:
    def __init__(self, bodies, namespace, finalized):
        self._finalized = finalized
        self._annotations = {
            _key(body["kind"], place, metadata.get("name")): metadata.get("annotations") or {}
            for body in bodies
            for metadata in [body["metadata"]]
            for place in (metadata.get("namespace") or namespace, "")
        }

    def bears_out(self, finding):
        subject, other = (
            obj and _key(obj["kind"], obj["namespace"], obj["name"])
            for obj in (finding["object"], finding["other"])
        )
        truth = self._finalized.get(subject, {})
        removers = _listed(truth.get("removed_by"))
        if finding["rule"] == "controller-goes-first":
            # Blaming one workload by name is false if it is the wrong one.
            blamed = [
                each for each in removers if each in finding["reason"] or " one of " in finding["reason"]
            ]
            return any(self._goes_too_soon(each, subject) for each in blamed)
        if finding["rule"] in ("reference-goes-first", "declared-order"):
            return other in (*_listed(truth.get("reads")), *removers) and self._goes_too_soon(other, subject)
        return False

    def _goes_too_soon(self, needed, subject):
        """Argo CD deletes the highest wave first, and all of a wave at once."""
        goes = all(each in self._annotations and not self._is_kept(each) for each in (needed, subject))
        return goes and self._wave(needed) >= self._wave(subject)

    def _is_kept(self, key):
        annotations = self._annotations[key]
        options = annotations.get("argocd.argoproj.io/sync-options", "")
        return annotations.get("helm.sh/resource-policy") == "keep" or "Delete=false" in options

    def _wave(self, key):
        annotations = self._annotations[key]
        return int(annotations.get(WAVE, annotations.get("helm.sh/hook-weight", 0)))
