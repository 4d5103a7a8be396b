"""The Applications that the controller serves, decoded and indexed."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Set

from ebbtide.argo.application import Application, owning_set
from ebbtide.argo.status import is_current, listed
from ebbtide.model.applications import listed_objects
from ebbtide.model.multi_index import MultiIndex
from ebbtide.model.objects import Obj, dig, text, texts
from ebbtide.model.refs import Ref
from ebbtide.sources.urls import normalise_url

Branch = tuple[str, str]  # A repository, and a target revision in it.

REVISION_FIELDS = (
    "repoURL",
    "targetRevision",
    "chart",
    "tagPrefix",
)  # All that a source's revision rests on.
_DELETING, _CONTESTING = "deleting", "contesting"


def branch_of(source: Obj) -> Branch:
    return normalise_url(text(source, "repoURL")), text(source, "targetRevision") or "HEAD"


class Applications(Mapping[str, Application]):
    """By key: `NAME` in the controller's namespace, and `NAMESPACE/NAME` in any other."""

    def __init__(self) -> None:
        self._all: dict[str, Application] = {}
        self._index: MultiIndex[str] = MultiIndex()
        self._wants: MultiIndex[str] = MultiIndex()

    def __getitem__(self, key: str) -> Application:
        return self._all[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def put(self, key: str, new: Application | None) -> None:
        old = self._all.get(key)
        if new is None:
            self._all.pop(key, None)
        else:
            self._all[key] = new
        self._index.put(key, _keys(new) if new else ())
        if new is None or dig(old and old.obj, "status.resources") != dig(
            new and new.obj, "status.resources"
        ):
            self._wants.put(key, listed_objects(new.obj, wanted=True) if new else ())

    def add_wants(self, key: str, refs: Iterable[Ref]) -> None:
        """What its status would list, if that could be stored."""
        if key in self._all:
            self._wants.put(key, (*self._wants.keys_of(key), *refs))

    def wanted_by(self, key: str) -> frozenset[Ref]:
        """The objects of its source, as of its last comparison that succeeded."""
        return frozenset(ref for ref in self._wants.keys_of(key) if isinstance(ref, Ref))

    def wanting(self, ref: Ref) -> Set[str]:
        return self._wants[ref]

    def deleting(self) -> Set[str]:
        return self._index[_DELETING]

    def contesting(self) -> Set[str]:
        """Those that want an object that another has."""
        return self._index[_CONTESTING]

    def of_set(self, uid: str) -> list[Application]:
        return [self._all[key] for key in self._index["set", uid]]

    def dependants(self, key: str) -> list[Application]:
        return [self._all[each] for each in sorted(self._index["depends on", key])]

    def dependencies(self, application: Application) -> set[str]:
        """All that it depends on, however indirectly. It is among them if it is in a cycle."""
        keys = application.dependencies
        for key in keys:
            keys += [each for each in self._all[key].dependencies if each not in keys] if key in self else ()
        return set(keys)

    def at_other_revisions(self, branch: Branch, revision: str) -> Set[str]:
        """Those that follow the branch, and have been compared at another revision or not yet at all."""
        following, there = self._index["follows", branch], self._index["at", branch, revision]
        return following - there if len(following) > len(there) else frozenset()


def _keys(application: Application) -> Iterator[Hashable]:
    obj = application.obj
    if application.deleting:
        yield _DELETING
    if "SharedResourceWarning" in texts(obj, "status.conditions.type"):
        yield _CONTESTING
    if uid := owning_set(obj)[1]:
        yield "set", uid
    yield from (("depends on", key) for key in application.dependencies)
    current = is_current(application)
    revisions = listed(dig(obj, "status.sync"), "revision") if current else []
    branches = list(map(branch_of, application.sources))
    if revisions or not current:  # Otherwise its repositories could not be read, and it is at no revision.
        yield from (("follows", branch) for branch in branches)
    yield from (("at", *pair) for pair in zip(branches, revisions, strict=False))
