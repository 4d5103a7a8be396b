"""What argocd-cmd-params-cm, where Argo CD's programs get their flags, forbids or changes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ebbtide.argo import permits
from ebbtide.argo.application import ROLLOUT_USER, SET_RESOURCE, Application
from ebbtide.argo.status import listed as listed_in
from ebbtide.argo.values import SECRET_TYPE, listed, switch
from ebbtide.model.objects import Obj, dig, labels_of, table, text, texts
from ebbtide.model.options import Options
from ebbtide.model.refs import Kind
from ebbtide.sources.urls import scheme_of, shown

PARAMETERS = "argocd-cmd-params-cm"

SCM_ENABLED = "applicationsetcontroller.enable.scm.providers"
SCM_ALLOWED = "applicationsetcontroller.allowed.scm.providers"
STRICT_TOKENS = "applicationsetcontroller.enable.tokenref.strict.mode"
NEW_GLOBBING = "applicationsetcontroller.enable.new.git.file.globbing"
HIDDEN_DIRECTORIES = "reposerver.include.hidden.directories"
SYNC_TIMEOUT = "controller.sync.timeout.seconds"

_REPLACE_ALLOWED = "server.sync.replace.allowed"
APPLICATION_NAMESPACES = "application.namespaces"
SET_NAMESPACES = "applicationsetcontroller.namespaces"
_MEDIA_TYPES = "reposerver.oci.layer.media.types"
_USUAL_MEDIA_TYPES = {
    "application/vnd.oci.image.layer.v1.tar",
    "application/vnd.oci.image.layer.v1.tar+gzip",
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
}
_SCM_CREDENTIALS = "scm-creds"

# By the start of a key, what Ebbtide does in its place.
_WITHOUT_EFFECT = {
    "controller.self.heal.": "self-healing has its own back-off",
    "controller.sync.wave.delay.seconds": "a wave begins once the one before it is healthy",
    **dict.fromkeys(
        (
            "reposerver.helm.manifest.max.extracted.size",
            "reposerver.max.combined.directory.manifests.size",
            "reposerver.oci.manifest.max.extracted.size",
        ),
        "Ebbtide's own limits of size apply",
    ),
}


@dataclass(frozen=True, slots=True)
class Parameters:
    """A guard whose value cannot be read forbids what it is about, and nothing else."""

    data: Mapping[str, str]
    has_repo_server: bool = False  # One reads its own settings, whose keys begin with `reposerver.`.

    def text(self, key: str) -> str:
        value = self.data.get(key)
        return "" if value is None else str(value).removeprefix("\ufeff").strip()

    def on(self, key: str) -> bool:
        return bool(switch(self.text(key)))

    def off(self, key: str) -> bool:
        return switch(self.text(key)) is False

    def whole(self, key: str, default: int) -> int:
        return default if (found := _whole(self.text(key))) is None else found

    def unreadable(self, key: str) -> str:
        """What is wrong with a switch, or the empty string."""
        if (written := self.text(key)) and switch(written) is None:
            return f'{key} in {PARAMETERS} must be "true" or "false", not {written[:60]!r}'
        return ""

    def namespaces(self, kind: Kind) -> list[str]:
        """Patterns for the other namespaces whose Applications, or sets, are served."""
        return listed(self.text(SET_NAMESPACES if kind == SET_RESOURCE.kind else APPLICATION_NAMESPACES))

    def forbids_scm(self, api: str, *, must_be_listed: bool = False) -> str:
        """Why a pull-request generator may not ask that `api`. Empty means the provider's public one."""
        if reason := self._turned_off(SCM_ENABLED, "scmProvider and pullRequest generators are"):
            return reason
        allowed = listed(self.text(SCM_ALLOWED))
        if api and (allowed or must_be_listed) and api not in allowed:
            return f"the api {shown(api)} is not, letter for letter, in {SCM_ALLOWED} in {PARAMETERS}"
        return ""

    def forbids_token(self, secret: Obj) -> str:
        """Why a tokenRef may not name that Secret."""
        if labels_of(secret).get(SECRET_TYPE) == _SCM_CREDENTIALS:
            return ""
        if self.on(STRICT_TOKENS):
            return (
                f"the Secret {text(secret, 'metadata.name')} lacks the label "
                f"{SECRET_TYPE}={_SCM_CREDENTIALS}, which {STRICT_TOKENS} in {PARAMETERS} requires"
            )
        return self.unreadable(STRICT_TOKENS)

    def forbids_manual_sync(self, options: Iterable[str]) -> str:
        if not Options.parse(options).on("Replace"):
            return ""
        return self._turned_off(_REPLACE_ALLOWED, "a manual sync with Replace=true is")

    def forbids_operation(self, operation: Obj) -> str:
        """As in Argo CD, automation, rollouts and rollbacks may use Replace all the same."""
        who, sync = table(operation, "initiatedBy"), table(operation, "sync")
        rollback = listed_in(sync, "source") and dig(sync, "syncStrategy.apply") is not None
        if who.get("automated") or who.get("username") == ROLLOUT_USER or rollback:
            return ""
        return self.forbids_manual_sync(texts(sync, "syncOptions"))

    def forbids_sources(self, sources: Sequence[Obj]) -> str:
        allowed = listed(self.text(_MEDIA_TYPES))
        if self.has_repo_server or not allowed or _USUAL_MEDIA_TYPES.issubset(allowed):
            return ""
        if any(scheme_of(text(s, "repoURL").strip()) == "oci" and not text(s, "chart") for s in sources):
            return (
                f"{_MEDIA_TYPES} in {PARAMETERS} narrows OCI artifacts, and Ebbtide cannot hold to that "
                "without --repo-server"
            )
        return ""

    def forbids_namespace(self, application: Application) -> str:
        allowed, namespace = listed(self.text(APPLICATION_NAMESPACES)), application.namespace
        if namespace == application.control_namespace or not allowed:
            return ""
        if permits.lists_namespace(allowed, namespace):
            return ""
        return (
            f"{APPLICATION_NAMESPACES} in {PARAMETERS} does not permit Applications in namespace {namespace}"
        )

    @property
    def sync_timeout(self) -> int:
        """In seconds, and zero for none."""
        return self.whole(SYNC_TIMEOUT, 0)

    @property
    def warnings(self) -> list[str]:
        found = [
            f"{key} has no effect: {instead}"
            for key in sorted(self.data)
            for start, instead in _WITHOUT_EFFECT.items()
            if key.startswith(start) and self.text(key)
            if not (self.has_repo_server and key.startswith("reposerver."))
        ]
        if (written := self.text(SYNC_TIMEOUT)) and _whole(written) is None:
            found.append(f"{SYNC_TIMEOUT} must be a whole number, not {written[:60]!r}; no sync times out")
        return [f"{PARAMETERS}: {each}" for each in found]

    def _turned_off(self, key: str, subject: str) -> str:
        if self.off(key):
            return f"{subject} turned off by {key} in {PARAMETERS}"
        return self.unreadable(key)


def _whole(written: str) -> int | None:
    return int(written) if written.isdecimal() and len(written) < 10 else None
