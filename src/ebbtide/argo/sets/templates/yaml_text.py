"""toYaml, fromYaml and fromYamlArray, as go-yaml has them."""

import re
from typing import Any

import yaml

from ebbtide.argo.sets.templates.go_library import to_raw_json
from ebbtide.argo.sets.templates.go_values import typed
from ebbtide.argo.sets.templates.parameters import as_go_prints
from ebbtide.sources import jsontext, scalars
from ebbtide.sources.stream import documents

_QUOTED_TOO = re.compile(  # Sexagesimal numbers and dates.
    r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?"
    r"|[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ][0-9]{1,2}:[0-9]{1,2}:[0-9.]+(Z|[-+][0-9:]{5})?)?"
)


class _Dumper(yaml.CSafeDumper):
    """go-yaml's emitter is a port of libyaml's. Only the choice of quotes and the order of keys differ."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        return {yaml.MappingNode: "map", yaml.SequenceNode: "seq"}.get(kind, "str")


def to_yaml(value: Any) -> str:
    node = _node(jsontext.value_of(to_raw_json(value)))
    written: str = yaml.serialize(node, Dumper=_Dumper, allow_unicode=True)
    return written.removesuffix("...\n").removesuffix("\n") if written.endswith("\n...\n") else written[:-1]


def from_yaml(source: str) -> Any:
    return _loaded(source, dict, "a map")


def from_yaml_array(source: str) -> Any:
    return _loaded(source, list, "a list")


def _loaded(source: str, kind: type, name: str) -> Any:
    found = documents(source.encode(), "its text")
    if found and not isinstance(found[0][0], kind):
        raise ValueError(f"its text is not {name}")
    return typed(found[0][0]) if found else kind()


def _node(value: Any) -> yaml.Node:
    if isinstance(value, dict):
        keys = sorted(value, key=_natural)
        return yaml.MappingNode("map", [(_node(key), _node(value[key])) for key in keys], flow_style=False)
    if isinstance(value, list):
        return yaml.SequenceNode("seq", list(map(_node, value)), flow_style=False)
    if not isinstance(value, str):
        return yaml.ScalarNode(
            "str",
            "null"
            if value is None
            else as_go_prints(value)
            if isinstance(value, float)
            else str(value).lower(),
        )
    if "\n" in value:
        return yaml.ScalarNode("str", value, style="|")
    is_text = isinstance(scalars.plain(value), str) and not _QUOTED_TOO.fullmatch(value)
    return yaml.ScalarNode("str", value, style=None if is_text else '"')


def _natural(key: str) -> list[tuple[int, int, int]]:
    """Punctuation, then numbers by their value, then letters."""
    return [
        (1, int(part), len(part)) if part.isdecimal() else (2 * part.isalpha(), ord(part), 0)
        for part in re.findall(r"\d{1,18}|.", key, re.DOTALL)
    ]
