"""Learning Secrets' values, and hiding them in a text, in any value that holds texts, or in an error."""

import base64
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

import msgspec

from ebbtide.model import kinds
from ebbtide.model.censor.decoding import Span
from ebbtide.model.censor.matching import Matcher
from ebbtide.model.censor.values import Value, is_credential, is_secret, values_of, with_parts
from ebbtide.model.objects import Obj, ref_of
from ebbtide.model.plan import Difference, Step
from ebbtide.model.refs import Ref

T = TypeVar("T")

HIDDEN = "(hidden)"

# Fields that hold only names and Ebbtide's own fixed words, by which programs find their way.
_NOT_FREE_TEXT = frozenset(
    {"id", "uid", "app", "apps", "name", "namespace", "kind", "group", "subject", "link", "home", "origin"}
    | {"action", "verb", "outcome", "state", "sync", "level", "type", "rule", "cause", "certainty"}
    | {"finalizer", "remedies", "unfinished", "context", "facts", "at", "since"}
)
_NAMED_SECRET = re.compile(rb"\bSecret/[a-z0-9-]+/[a-z0-9.-]*[a-z0-9]")
_NAME = re.compile(rb"[A-Za-z0-9](?:[A-Za-z0-9.:_-]*[A-Za-z0-9])?")
_WORD = re.compile(rb"[A-Za-z0-9]+")
_LONGEST_NAME = 253
_REFERENCE = re.compile(rb"\b([A-Z][A-Za-z0-9]*)/([a-z0-9-]+)/[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?")
_AS_PASSWORD = re.compile(
    rb"""://[^\s:/@]*:([^\s/@]+)@|"""
    rb"""(?:password|passwd|pass|pwd|token)\\?["']?(?:=|: ?)\\?["']?([^\s"'\\,;&]+)""",
    re.IGNORECASE,
)
_FIELD = re.compile(r"([\w-]+)\]?(?:\.value)?$")


class Censor:
    """Knows the values of every Secret that it has been shown, including those since changed or gone.

    Most values are hidden wherever they stand. One that is also an ordinary word is hidden only where it is
    given as a password, and in what is said about its own Secret. The name of an object is never hidden.
    Nothing is decoded or indexed until there is a text to search.
    """

    def __init__(self, objects: Iterable[Obj | None] = ()) -> None:
        self._unread: list[Iterable[Obj | None]] = [objects]
        self._known: set[tuple[bytes, Value]] = set()  # Each value with its Secret, as messages name that.
        self._matcher = Matcher()
        self._words: dict[bytes, set[bytes]] = defaultdict(set)  # By Secret.
        self._passwords: set[bytes] = set()  # The secret values that are ordinary words.
        self._names: set[bytes] = set()  # Of objects and their namespaces.
        self._kinds: set[bytes] = set()

    def learn(self, objects: Iterable[Obj | None]) -> None:
        """Learn the values of the Secrets among the objects, and the names of all."""
        self._unread.append(objects)

    def learn_values(self, values: Iterable[Value], secret: bytes = b"") -> None:
        for value in values:
            if (secret, value) not in self._known:
                self._known.add((secret, value))
                self._index(value, secret)

    def learn_names(self, refs: Iterable[Ref]) -> None:
        for ref in refs:
            self._names.update(map(_bytes, ref[1:]))
            self._kinds.add(_bytes(ref.kind.name))

    def learn_from(self, other: "Censor") -> None:
        other._read()
        self._names |= other._names
        self._kinds |= other._kinds
        for secret, value in other._known - self._known:
            self.learn_values([value], secret)

    def _read(self) -> None:
        while self._unread:
            for obj in filter(None, self._unread.pop()):
                self.learn_names([ref := ref_of(obj)])
                if is_secret(obj):
                    self.learn_values(values_of(obj), _bytes(str(kinds.SECRET.ref(*ref[1:]))))

    def _index(self, value: Value, secret: bytes) -> None:
        for part in with_parts(value):
            if not part.is_ordinary:
                self._matcher.add(part.content)
            elif part.content:
                encoded = base64.b64encode(value.content)
                self._words[secret].add(encoded)
                if len(encoded) > 4:
                    self._matcher.add(encoded)
                if part.content.lower() not in (b"true", b"false"):  # Sync options are spelt with them.
                    self._words[secret].add(part.content)
                    self._passwords.update([part.content] * is_credential(part.key))

    def hide(self, text: str, about: Ref | None = None) -> str:
        """The text, less every value. It is about the Secrets that it names, and about `about`."""
        if not text:
            return text
        self._read()
        if not self._known:
            return text
        raw = _bytes(text)
        spans = sorted({*self._matcher.find(raw), *self._find_words(raw, about)})
        names = self._find_names(raw) if spans else set()
        shown, position = bytearray(), 0
        for start, end in spans:
            if not names.issuperset(range(start, end)):
                if start > position or not shown:
                    shown += raw[position:start] + HIDDEN.encode()
                position = max(position, end)
        return (shown + raw[position:]).decode(errors="replace") if shown else text

    def _find_words(self, text: bytes, about: Ref | None) -> Iterator[Span]:
        for found in _AS_PASSWORD.finditer(text) if self._passwords else ():
            if found[group := found.lastindex or 0] in self._passwords:
                yield found.span(group)
        for secret in {*_NAMED_SECRET.findall(text), _bytes(str(about))}:
            for word in self._words.get(secret, ()):
                yield from (each.span() for each in re.finditer(rb"(?<!\w)%b(?!\w)" % re.escape(word), text))

    def _find_names(self, text: bytes) -> set[int]:
        """The offsets of objects' names, except where one is given as a password.

        A known name also counts as a part of a longer one, as in a Pod's. So does any `Kind/namespace/name`
        of a known kind and namespace.
        """
        offsets = {
            at for found in _NAME.finditer(text) for span in self._names_in(found) for at in range(*span)
        }
        for found in _AS_PASSWORD.finditer(text):
            offsets.difference_update(range(*found.span(found.lastindex or 0)))
        for found in _REFERENCE.finditer(text):
            if found[1] in self._kinds and found[2] in self._names:
                offsets.update(range(*found.span()))
        return offsets

    def _names_in(self, token: re.Match[bytes]) -> Iterator[Span]:
        if len(token[0]) <= 2 * _LONGEST_NAME:
            words = [word.span() for word in _WORD.finditer(token.string, *token.span())]
            spans = ((start, end) for index, (start, _) in enumerate(words) for _, end in words[index:])
            yield from (span for span in spans if token.string[slice(*span)] in self._names)

    def passed(self, value: T, about: Ref | None = None) -> T:
        """A plan, an event, a status or any other value, with all its texts censored, whatever its fields."""
        return cast(T, self._passed(value, about))

    def _passed(self, value: Any, about: Ref | None) -> Any:
        if type(value) is str:
            return self.hide(value, about)
        if isinstance(value, Step):
            return self._step(value)
        if isinstance(value, Difference):
            return self._difference(value)
        if type(value) in (tuple, list):
            return type(value)(self._passed(each, about) for each in value)
        fields = _fields(value)
        if isinstance(step := fields.get("step"), Step):
            about = step.ref
        changed = {
            name: shown
            for name, each in fields.items()
            if name not in _NOT_FREE_TEXT and (shown := self._passed(each, about)) != each
        }
        return _replaced(value, changed) if changed else value

    def _step(self, step: Step) -> Step:
        """A plan has thousands. What they wait for is told in names, and their work is never shown."""
        said = (step.why, step.refusal, step.diff)
        if not any(said) or (shown := tuple(self._passed(each, None) for each in said)) == said:
            return step
        return dataclasses.replace(step, why=shown[0], refusal=shown[1], diff=shown[2])

    def _difference(self, difference: Difference) -> Difference:
        path, old, new = (each and self.hide(each) for each in difference)
        if (field := _FIELD.search(difference.path)) and is_credential(field[1]):
            old, new = (
                HIDDEN if each and _bytes(each.strip('"')) in self._passwords else each for each in (old, new)
            )
        if old and new and old == difference.old and HIDDEN in new:
            # After an interrupted rotation no Secret has the old value, but it stands in the same place.
            before, after = new.partition(HIDDEN)[0], new.rpartition(HIDDEN)[2]
            if len(old) > len(before + after) and old.startswith(before) and old.endswith(after):
                old = before + HIDDEN + after
        return Difference(path or "", old, new)

    @contextmanager
    def cleaning(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.clean(error)
            raise

    def clean(self, error: BaseException) -> None:
        """Censor an error in place, along with those that led to it, which a traceback would show."""
        seen: list[BaseException] = []
        link: BaseException | None = error
        while link is not None and link not in seen:
            seen.append(link)
            link.args = self.passed(link.args)
            vars(link).update(self.passed(vars(link)))
            link = link.__cause__ or link.__context__


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _fields(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value._asdict() if hasattr(value, "_asdict") and not isinstance(value, Ref) else {}


def _replaced(value: Any, changed: dict[Any, Any]) -> Any:
    if isinstance(value, dict):
        return value | changed
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **changed)
    return value._replace(**changed) if hasattr(value, "_replace") else dataclasses.replace(value, **changed)
