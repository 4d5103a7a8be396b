"""An annotation goes into a file however that is written, and nothing else changes."""

import codecs
import json
import os

import pytest
import yaml

from ebbtide.model.errors import InputError
from ebbtide.sources import ChartSettings, annotating, read
from ebbtide.sources.splices import Splice

HEAD = "apiVersion: v1\nkind: ConfigMap\n"
ITEM = "apiVersion: v1, kind: ConfigMap"

# What stands between « and » is inserted, and what stands between ⟦ and ⟧ is removed.
CASES = {
    "no annotations": HEAD
    + 'metadata:\n  name: a  # Why.«\n  annotations:\n    x/w: "1"»\n\n# End.\ndata: {}\n',
    "wide indent": HEAD + 'metadata:\n    name: a«\n    annotations:\n        x/w: "1"»\n',
    "no last line end": HEAD + 'metadata:\n  name: a«\n  annotations:\n    x/w: "1"»',
    "some": HEAD + 'metadata:\n  annotations:\n     é: "😀"«\n     x/w: "1"»\n  name: a\n',
    "empty": HEAD + 'metadata:\n  annotations:  # None.«\n    x/w: "1"»\n  name: a\n',
    "empty and last": HEAD + 'metadata:\n  name: a\n  annotations:«\n    x/w: "1"»',
    "null": HEAD + 'metadata:\n  annotations: ⟦null⟧«{x/w: "1"}»\n  name: a\n',
    "empty flow": HEAD + 'metadata:\n  annotations: {«x/w: "1"»}\n  name: a\n',
    "flow": HEAD + 'metadata: {name: a«, annotations: {x/w: "1"}», }\n',
    "flow null": HEAD + 'metadata: {annotations: ⟦~⟧«{x/w: "1"}», name: a}\n',
    "present": HEAD + "metadata:\n  name: a\n  annotations:\n    x/w: ⟦'-3'⟧«'1'» # Why.\n",
    "present and empty": HEAD + 'metadata:\n  name: a\n  annotations:\n    x/w:« "1"»\n',
    "present as a block": HEAD + 'metadata:\n  annotations:\n    x/w: ⟦|-\n      3⟧«"1"»\n  name: a\n',
    "block scalar": HEAD
    + 'metadata:\n  annotations:\n    «x/w: "1"\n    »note: |+\n      text\n\n  name: a\n',
    "ends in a list": HEAD + 'metadata:\n  name: a\n  finalizers:\n  - f«\n  annotations:\n    x/w: "1"»\n',
    "line separator": HEAD + 'data: {k: "a\u2028 b"}\nmetadata: {name: a«, annotations: {x/w: "1"}»}\n',
    "twins": f"---\n{HEAD}metadata: {{name: b}}\n--- # Next.\n\n---\n{HEAD}"
    + 'metadata: {name: a«, annotations: {x/w: "1"}»}\n...\n',
    "list": f"apiVersion: v1\nkind: List\nitems:\n- {{{ITEM}, metadata: {{name: b}}}}\n"
    + '- apiVersion: v1\n  kind: ConfigMap\n  metadata:\n    name: a«\n    annotations:\n      x/w: "1"»\n',
    "typed list": "apiVersion: v1\nkind: ConfigMapList\nitems: "
    + '[{metadata: {name: a«, annotations: {x/w: "1"}»}}, {metadata: {name: b}}]\n',
    "json": '{\n\t"apiVersion": "v1", "kind": "ConfigMap", "data": {"k": "\\/\\ud83d\\ude00"},\n'
    + '\t"metadata": {\n\t\t"name": "a"«,\n\t\t"annotations": {"x/w": "1"}»\n\t}\n}\n',
    "json stream": '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}} '
    + '{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a","annotations":{«"x/w": "1"»}}}',
    "unused anchor": HEAD + 'metadata:\n  name: a\n  annotations: &n\n    k: v«\n    x/w: "1"»\n',
    "used anchor": HEAD
    + 'metadata:\n  name: a\n  annotations:«\n   <<:» &n\n    k: v«\n   x/w: "1"»\ndata: *n\n',
    "used flow anchor": HEAD
    + 'metadata:\n  name: a\n  annotations: «{<<: »&n {k: v}«, x/w: "1"}»\ndata: *n\n',
    "anchored metadata": HEAD + 'metadata:«\n <<:» &m\n  name: a«\n annotations:\n   x/w: "1"»\ndata: *m\n',
    "anchored value": HEAD
    + 'metadata:\n  name: a\n  annotations: «{<<: »{x/w: &w "3"}«, x/w: "1"}»\ndata: {k: *w}\n',
    "alias": HEAD + 'data: &n {k: v}\nmetadata:\n  name: a\n  annotations: «{<<: »*n«, x/w: "1"}»\n',
    "merged": HEAD
    + "x: &m {annotations: {k: v}}\nmetadata:\n  name: a\n  <<: *m"
    + '«\n  annotations:\n    "k": "v"\n    x/w: "1"»\n',
}


def sides(marked):
    """The text before the edit, and after."""

    def side(dropped, kept):
        pieces = marked.replace(dropped[1], dropped[0]).split(dropped[0])
        return "".join(pieces[::2]).replace(kept[0], "").replace(kept[1], "")

    return side("«»", "⟦⟧"), side("⟦⟧", "«»")


def annotate(*paths):
    found = read(paths, ChartSettings("a", "ns"))
    annotating.annotate("x/w", [(each, "1") for each in found if each.body["metadata"]["name"] == "a"])


@pytest.mark.parametrize("case", CASES)
def test_only_the_annotation_changes(case, tmp_path):
    path = tmp_path / "a.yaml"
    for mark, encoding, ending in (
        (b"", "utf-8", "\n"),
        (codecs.BOM_UTF8, "utf-8", "\r\n"),
        (codecs.BOM_UTF16_BE, "utf-16-be", "\r\n"),
        (codecs.BOM_UTF16_LE, "utf-16-le", "\r"),
    ):
        before, after = (mark + each.replace("\n", ending).encode(encoding) for each in sides(CASES[case]))
        path.write_bytes(before)
        annotate(path)
        assert path.read_bytes() == after
    text = sides(CASES[case])[1]
    if not case.startswith("json"):  # Another parser agrees.
        assert '"x/w": "1"' in json.dumps(list(yaml.safe_load_all(text)))


def test_the_mode_and_a_link_stay(tmp_path):
    before, after = sides(CASES["flow"])
    (real := tmp_path / "real.yaml").write_text(before)
    real.chmod(0o651)
    (link := tmp_path / "link.yaml").symlink_to(real)
    annotate(link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_text()) == (True, 0o651, after)
    assert len(list(tmp_path.iterdir())) == 2


def test_hard_links_stay_one_file_whichever_name_each_edit_came_by(tmp_path):
    one, other = tmp_path / "one.yaml", tmp_path / "other.yaml"
    one.write_text(f"{HEAD}metadata: {{name: a}}\n---\n{HEAD}metadata: {{name: b}}\n")
    other.hardlink_to(one)
    (a, _), (also_a, b) = (read([path], ChartSettings("a", "ns")) for path in (one, other))
    now = annotating.annotate("x/w", [(a, "1"), (b, "2")])
    assert one.samefile(other) and len(list(tmp_path.iterdir())) == 2
    written = [obj["metadata"]["annotations"] for obj in yaml.safe_load_all(one.read_text())]
    assert written == [{"x/w": "1"}, {"x/w": "2"}]
    assert now(also_a).body["metadata"]["annotations"] == {"x/w": "1"}


def test_a_file_whose_owner_cannot_be_handed_on_is_written_in_place(tmp_path, monkeypatch):
    def chown(*_):
        raise PermissionError

    before, after = sides(CASES["null"])
    (path := tmp_path / "a.yaml").write_text(before)
    inode = path.stat().st_ino
    monkeypatch.setattr(os, "chown", chown)
    annotate(path)
    assert (path.stat().st_ino, path.read_text()) == (inode, after)


def test_an_edited_file_looks_newer(tmp_path):
    (path := tmp_path / "a.yaml").write_text(sides(CASES["flow"])[0])
    os.utime(path, (1, 1))
    annotate(path)
    assert path.stat().st_mtime > 1


def test_no_file_is_written_if_one_is_read_only(tmp_path):
    paths = [tmp_path / "open.yaml", tmp_path / "shut.yaml"]
    text = sides(CASES["flow"])[0]
    for path in paths:
        path.write_text(text)
    paths[1].chmod(0o444)
    with pytest.raises(InputError, match=r"shut.yaml: it is read-only"):
        annotate(*paths)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text, text]


def test_no_file_is_written_unless_all_read_back_right(tmp_path, monkeypatch):
    paths = [tmp_path / "good.yaml", tmp_path / "bad.yaml"]
    texts = [sides(CASES[case])[0] for case in ("some", "flow")]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    monkeypatch.setattr(
        annotating.Editor, "_add_to_flow", lambda _, node, *__: Splice(node.end, node.end, " ")
    )
    with pytest.raises(InputError, match=r"bad.yaml:1: .* nothing was written"):
        annotate(*paths)
    assert [path.read_text() for path in paths] == texts


def test_a_file_that_has_changed_meanwhile_is_left(tmp_path):
    (path := tmp_path / "a.yaml").write_text(HEAD + "metadata: {name: a}\n")
    [found] = read([path], ChartSettings("a", "ns"))
    path.write_text(newer := HEAD + "metadata: {name: a, labels: {k: v}}\n")
    with pytest.raises(InputError, match="has changed since it was read"):
        annotating.annotate("x/w", [(found, "1")])
    assert path.read_text() == newer
