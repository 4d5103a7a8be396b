"""What counts against the limits, and that all of an app's sources count together."""

import json
import sys

import pytest

from ebbtide.model.errors import InputError
from ebbtide.sources import ChartSettings, annotating, documents, limits, read, reader
from ebbtide.sources.allowance import Allowance, TooMuch
from ebbtide.sources.programs import captured
from ebbtide.sources.stream import parse
from support.repositories import config_map


def problems(*sources):
    with pytest.raises(InputError) as caught:
        read(sources, ChartSettings("app", "ns"))
    return [problem.message for problem in caught.value.problems]


@pytest.mark.parametrize(
    ("text", "nodes"),
    [
        ("a: [1, {b: c}]", 7),
        ('{"a": [1, {"b": "c"}]}', 7),
        ('{"a": "[{,:\\"[{,:[{,:"} {"b": {}}', 6),
        ("a: 1\n---\nb: 2", 6),
        ("a: &a [1, 2]\nb: *a", 11),
    ],
)
def test_each_key_and_value_is_a_node(text, nodes):
    assert list(parse(text.encode(), "f", allowance := Allowance(nodes=nodes))) and allowance.nodes == 0
    with pytest.raises(TooMuch, match="nodes"):
        list(parse(text.encode(), "f", Allowance(nodes=nodes - 1)))


def test_json_is_decoded_string_by_string():
    text = r'{"é": ["🌊\u00e9", "\ud83c\udf0a", "\ud83cé", "\udc80"]}'
    assert documents(text.encode(), "f")[0][0] == {"é": ["🌊é", "🌊", "\ufffdé", "\ufffd"]}


@pytest.mark.parametrize(
    ("allowed", "words"), [({"nodes": 40}, "nodes"), ({"size": 200}, "MiB"), ({"documents": 3}, "documents")]
)
def test_files_and_rendered_output_count_together(allowed, words, tmp_path, monkeypatch, tools):
    files = {"k/kustomization.yaml": {"resources": ["a.yaml"]}, "k/a.yaml": config_map("a")}
    files |= {"b.json": config_map("b"), "c.json": config_map("c"), "d.json": config_map("d")}
    (tmp_path / "k").mkdir()
    for name, body in files.items():
        (tmp_path / name).write_text(json.dumps(body))
    monkeypatch.setattr(reader, "Allowance", lambda: Allowance(**allowed))
    assert read([tmp_path / "k", tmp_path / "b.json"], ChartSettings("app", "ns"))
    [only] = problems(tmp_path / "missing", tmp_path)
    assert only.startswith("the input holds more than") and words in only


def test_objects_and_problems_are_counted_inside_lists(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OBJECTS", 3)
    monkeypatch.setattr(limits, "MAX_PROBLEMS", 3)
    for item, words in ((config_map("a"), "more than 3 objects"), (1, "more than 3 problems")):
        (tmp_path / "a.json").write_text(
            json.dumps({"apiVersion": "v1", "kind": "List", "items": [item] * 4})
        )
        assert words in problems(tmp_path)[-1]


def test_an_overlong_name_is_not_repeated(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(config_map("a" * 5000)))
    assert problems(tmp_path) == [f"ConfigMap/{'a' * 253}: metadata.name has more than 4,096 characters"]


def test_a_program_that_never_stops_printing_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", limits.MIB)
    output = captured([sys.executable, "-c", "while True: print('x' * 9999)"]).stdout
    assert limits.MIB < len(output) < 2 * limits.MIB


def test_a_file_too_large_to_edit_is_left_as_it_is(tmp_path, monkeypatch):
    (path := tmp_path / "a.json").write_text(text := json.dumps(config_map("a")))
    [manifest] = read([path], ChartSettings("app", "ns"))
    monkeypatch.setattr(limits, "MAX_EDITED_NODES", 5)
    with pytest.raises(InputError, match="the files to edit hold more than"):
        annotating.annotate("key", [(manifest, "1")])
    assert path.read_text() == text
