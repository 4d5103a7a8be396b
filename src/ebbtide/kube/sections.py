"""A kubeconfig's YAML as mappings that know their lines. No error here quotes a value."""

import base64
from collections.abc import Set
from pathlib import Path
from typing import Any

import yaml
from yaml.constructor import SafeConstructor

from ebbtide.model.errors import ClusterError, Origin
from ebbtide.model.slips import slip_near

MAX_BYTES = 32 << 20
MAX_DEPTH = 100
MAX_VALUES = 1_000_000

_NULL = "tag:yaml.org,2002:null"
_BOOLEANS = SafeConstructor.bool_values | {"y": True, "n": False}


class Section:
    """One mapping. An absent or null field reads as empty, and one of the wrong type is an error."""

    def __init__(self, file: Path, node: yaml.MappingNode) -> None:
        self.file = file
        self._line = node.start_mark.line + 1
        try:
            SafeConstructor().flatten_mapping(node)
        except yaml.YAMLError:
            raise ClusterError(f"{file}:{self._line}: `<<` must merge a mapping") from None
        fields = [(key, value) for key, value in node.value if isinstance(key, yaml.ScalarNode)]
        self._lines: dict[str, int] = {key.value: key.start_mark.line + 1 for key, _ in fields}
        self._nodes: dict[str, yaml.Node] = {key.value: value for key, value in fields if value.tag != _NULL}

    def __contains__(self, key: str) -> bool:
        return key in self._nodes

    def names(self) -> list[str]:
        return list(self._nodes)

    def origin(self, key: str = "") -> Origin:
        return Origin(str(self.file), self._lines.get(key, self._line))

    def error(self, key: str, message: str) -> ClusterError:
        return ClusterError(f"{self.origin(key)}: {message}")

    def unknown(self, known: Set[str]) -> list[str]:
        """A warning for each field that is not known. A near miss is an error: it was meant to count."""
        spellings = {_letters(key): key for key in known}
        notes = []
        for key in self._nodes:
            if key in known:
                continue
            if meant := spellings.get(_letters(key)):
                raise self.error(key, f"`{key}` must be spelled `{meant}`")
            # A slip of the hand can turn a secret into a key, so only the line is given.
            notes.append(f"{self.origin(key)}: this is not a kubeconfig field, and has no effect")
        return notes

    def verbatim(self, key: str) -> str:
        node = self._nodes.get(key)
        return "" if node is None else self._scalar(key, node)

    def text(self, key: str) -> str:
        return self.verbatim(key).strip()

    def texts(self, key: str) -> list[str]:
        return [self._scalar(key, node) for node in self._items(key)]

    def flag(self, key: str) -> bool:
        value = _BOOLEANS.get(self.text(key).lower() or "false")
        if value is None:
            raise self.error(key, f"`{key}` must be true or false")
        return value

    def path(self, key: str) -> str:
        """A relative path starts at the folder of the file that gives it."""
        return str(self.file.absolute().parent / self.text(key)) if self.text(key) else ""

    def content(self, key: str) -> bytes:
        """What is in the file that `key` names, or in `key-data`."""
        data = f"{key}-data"
        if path := self.path(key):
            if self.text(data):
                raise self.error(key, f"both `{key}` and `{data}` are set; remove one")
            try:
                return Path(path).read_bytes()
            except (OSError, ValueError) as error:
                # The path is not shown, because a key pasted into the wrong field would be.
                why = getattr(error, "strerror", "it is not a path")
                raise self.error(key, f"cannot read the file that `{key}` names: {why}") from None
        try:
            return base64.b64decode("".join(self.text(data).split()), validate=True)
        except ValueError:
            raise self.error(data, f"`{data}` is not valid base64") from None

    def section(self, key: str) -> "Section":
        node = self._nodes.get(key)
        if node is None:
            mark = yaml.Mark("", 0, self.origin(key).line - 1, 0, None, 0)
            node = yaml.MappingNode("", [], mark)
        return self._mapping(key, node, f"`{key}` must be a mapping")

    def sections(self, key: str) -> list["Section"]:
        message = f"each item of `{key}` must be a mapping"
        return [self._mapping(key, node, message) for node in self._items(key) if node.tag != _NULL]

    def value(self, key: str) -> Any:
        """A field of any shape, as plain data."""
        try:
            return SafeConstructor().construct_document(self._nodes[key]) if key in self else None
        except (yaml.YAMLError, ValueError):
            raise self.error(key, f"`{key}` must hold plain data") from None

    def _scalar(self, key: str, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self.error(key, f"expected text in `{key}`, not a list or mapping")
        return str(node.value)

    def _mapping(self, key: str, node: yaml.Node, message: str) -> "Section":
        if not isinstance(node, yaml.MappingNode):
            raise self.error(key, message)
        return Section(self.file, node)

    def _items(self, key: str) -> list[yaml.Node]:
        node = self._nodes.get(key)
        if node is not None and not isinstance(node, yaml.SequenceNode):
            raise self.error(key, f"`{key}` must be a list")
        return [] if node is None else list(node.value)


def read_section(file: Path, *, missing_ok: bool) -> Section | None:
    """The file's one document, or None if it has none."""
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError | NotADirectoryError):
            return None
        raise ClusterError(f"cannot read the kubeconfig {file}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ClusterError(f"{file}: a kubeconfig may be at most {MAX_BYTES >> 20} MiB")
    try:
        _check_size(file, data)
        documents = [node for node in yaml.compose_all(data, yaml.CSafeLoader) if node.tag != _NULL]
    except yaml.MarkedYAMLError as error:
        # libyaml's `problem` is a fixed phrase, whereas the whole message may quote the source.
        line = error.problem_mark.line if error.problem_mark else 0
        lines = data.decode("utf-8-sig", errors="replace").split("\n")
        problem, line = slip_near(lines, line) or (error.problem, line)
        raise ClusterError(f"{Origin(str(file), line + 1)}: not valid YAML: {problem}") from None
    except yaml.YAMLError:
        raise ClusterError(f"{file}: not UTF-8 or UTF-16 text; save it as UTF-8") from None
    if not documents:
        return None
    if len(documents) > 1:
        raise ClusterError(
            f"{file}:{documents[1].start_mark.line + 1}: a kubeconfig holds one YAML document; "
            "to combine several, list their files in KUBECONFIG"
        )
    if not isinstance(documents[0], yaml.MappingNode):
        raise ClusterError(f"{file}: not a kubeconfig: expected a mapping with clusters, users and contexts")
    return Section(file, documents[0])


def _check_size(file: Path, data: bytes) -> None:
    """Count values as if aliases were expanded, before the composer recurses into them."""
    total = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(data, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # An alias inside its own anchor never ends.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if total > MAX_VALUES or len(opened) > MAX_DEPTH:
            origin = Origin(str(file), event.start_mark.line + 1 if event.start_mark else 0)
            raise ClusterError(
                f"{origin}: a kubeconfig may hold at most {MAX_VALUES:,} values, nested {MAX_DEPTH} deep"
            )


def _letters(key: str) -> str:
    return key.lower().replace("-", "").replace("_", "").strip()
