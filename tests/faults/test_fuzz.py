"""The parsers that Ebbtide has of its own give a result or an EbbtideError, whatever they are fed."""

import base64
import gzip
import json
from contextlib import suppress

import pytest
import yaml
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from ebbtide.api.rules import parse_rules
from ebbtide.argo import values
from ebbtide.engine import records
from ebbtide.inventories import flux, helm, kapp
from ebbtide.model import globs
from ebbtide.model.errors import EbbtideError, InputError
from ebbtide.model.objects import ref_of
from ebbtide.model.options import VALUES, Options
from ebbtide.model.refs import Kind
from ebbtide.model.tracking import TRACKING_ID, Tracking
from ebbtide.needs.declared import DEPENDS_ON, named_in
from ebbtide.sources import ChartSettings, documents, read, versions
from ebbtide.sources.urls import GitFolder, host_and_path, is_misleading, normalise_url, shown
from support import inventories as tool
from support import objects as make
from support.planning import creation, deletion, finalized

# Hypothesis's own text would first spend seconds on a table of Unicode.
CHARACTERS = (st.integers(0, 0xFF) | st.integers(0, 0xD7FF) | st.integers(0xE000, 0x10FFFF)).map(chr)
WORDS = st.lists(CHARACTERS, max_size=5).map("".join)


def text_of(*pieces, most=25):
    """Mostly the words and signs that mean something to a parser, and now and then any character."""
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, piece, CHARACTERS), max_size=most).map("".join)


def data_of(keys, leaves):
    return st.recursive(
        leaves,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=8,
    )


@st.composite
def damaged(draw, text, junk):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(junk) + text[start + draw(st.integers(0, 8)) :]
    return text


@st.composite
def spoilt(draw, value):
    """One part of the value is replaced."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    if not keys or not draw(st.integers(0, 4)):
        return draw(DATA)
    key, copy = draw(st.sampled_from(keys)), value.copy()
    copy[key] = draw(spoilt(value[key]))
    return copy


YAML_SIGNS = (
    *"[]{},:-?|>'\"#%\\\t\r\n\n  \x85\u2028\ufeff",
    *(": ", "- ", "\n  ", "\n---\n", "\n...\n", "&a ", "*a ", "<<: ", "! ", '{"a":'),
    *(f"!!{tag} " for tag in ("int", "float", "binary", "null", "timestamp", "merge")),
    *("a", "0", "0x", "0b", "0o", "1e", "999", "9" * 5000, "_", ".", ".inf", "~", "y"),
    *("\\'", "\\u", "\\U", "\\x", "d800"),
)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | WORDS
DATA = data_of(WORDS, SCALARS)
NAMES = st.sampled_from(["a", "b", "a.b", "a-1", "namespaces"])
KINDS = st.builds(Kind, st.just("") | NAMES, NAMES.map(str.title))
REFS = st.builds(Kind.ref, KINDS, st.just("") | NAMES, NAMES)
SECRET = "hunter2"
MANIFESTS = yaml.safe_dump_all([make.secret("ns", "s", password=SECRET), make.deployment("ns", "d")])


@pytest.fixture
def fuzz(choices):
    """Decorates a check with its strategies, and runs it."""

    def decorate(*strategies):
        def run(check):
            examples = 1000 if choices.soak else 30
            tuned = settings(
                max_examples=examples, deadline=None, database=None, suppress_health_check=list(HealthCheck)
            )
            test = tuned(given(*strategies)(check))
            for number in choices.pick("seeds", [0], range(10)):
                with choices.trying("seeds", number):
                    seed(number)(test)()

        return run

    return decorate


def test_yaml_gives_json_values_or_problems_with_lines(fuzz):
    @fuzz(text_of(*YAML_SIGNS).map(str.encode) | st.binary(max_size=20))
    def check(data):
        try:
            found = documents(data, "f")
        except InputError as error:
            first = 0 if "encrypted" in str(error) else 1  # That is said of the whole file.
            assert all(first <= problem.origin.line <= len(data) + 1 for problem in error.problems)
        else:
            json.dumps([value for value, _ in found], allow_nan=False, ensure_ascii=False).encode()


def test_yaml_reads_back_what_another_library_wrote(fuzz):
    @fuzz(
        DATA,
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
        st.sampled_from(["\n", "\r\n"]),
        st.booleans(),
    )
    def check(value, encoding, newline, flow):
        twice = {"a": value, "b": value}  # A list or mapping comes out as an anchor and its alias.
        written = (
            yaml.safe_dump(twice, default_style='"', default_flow_style=flow),
            json.dumps(twice, indent=1),
        )
        for text in written:
            assert [found for found, _ in documents(text.replace("\n", newline).encode(encoding), "f")] == [
                twice
            ]


def test_a_damaged_manifest_is_read_or_refused_at_a_line(fuzz, tmp_path):
    path = tmp_path / "app.yaml"

    @fuzz(damaged(MANIFESTS, text_of(*YAML_SIGNS, most=3)))
    def check(text):
        path.write_text(text, "utf-8")
        try:
            manifests = [manifest.body for manifest in read([path], ChartSettings("app", "ns"))]
        except InputError as error:
            assert all(problem.origin.line for problem in error.problems)
            assert SECRET not in str(error)
        else:
            with suppress(InputError):
                assert SECRET not in json.dumps(creation(manifests).plan.to_dict())


def test_options_are_never_dropped_in_silence_nor_granted_by_a_slip(fuzz):
    @fuzz(text_of(*VALUES, *"==,, ", "=true", "=false", "confirm", "TRUE", "s", most=8))
    def check(text):
        options = Options.parse([text])
        items = {"".join(item.lower().split()) for item in text.split(",")} - {""}
        taken = {item.lower() for item in options.spelt()}
        assert Options.parse(options.spelt()).values == options.values
        assert bool(items) == bool(taken or options.complaints)
        assert all(item in items for item in taken if item.endswith("=true") and "keephistory" not in item)


def test_rules_are_refused_or_can_be_planned_with(fuzz):
    target = {"kind": "ConfigMap", "nameFrom": "spec.a", "namespaceFrom": "spec.b", "selectorFrom": "spec.c"}
    rules = [
        {"objects": {"kind": "*", "where": {"spec.a": "*"}}, "needs": target, "onCreate": "exists"},
        {"objects": {"kind": "*"}, "makes": {"kind": "Secret", "nameFrom": "spec.a"}},
        {"objects": {"kind": "*"}, "ignoreDifferences": {"jsonPointers": ["/spec/a"]}},
    ]
    thing = make.manifest("a.example.com/v1", "Thing", "ns", "t", spec={"a": "c", "b": "ns", "c": {"x": "y"}})

    @fuzz(st.sampled_from(rules).flatmap(spoilt), spoilt(thing["spec"]))
    def check(rule, spec):
        with suppress(InputError):
            parsed = parse_rules(json.dumps({"rules": [rule]}).encode(), "rules")
            for plan_of in (creation, deletion):
                assert plan_of([thing | {"spec": spec}, make.config_map("ns", "c")], rules=parsed).names


def test_references_in_annotations_are_read_back_or_reported(fuzz):
    @fuzz(st.lists(REFS, max_size=3), text_of("/", "/", " ", "namespaces", "a", ":", most=8))
    def check(refs, junk):
        scopes = [f"namespaces/{ref.namespace}/" if ref.namespace else "" for ref in refs]
        spelt = [f"{r.kind.group}/{at}{r.kind.name}/{r.name}" for r, at in zip(refs, scopes, strict=True)]
        found, malformed = named_in(
            {"metadata": {"annotations": {DEPENDS_ON: " , ".join([*spelt, junk])}}}, DEPENDS_ON
        )
        assert found[: len(refs)] == refs
        assert len(found) + len(malformed) == len(refs) + sum(bool(item.strip()) for item in junk.split(","))


def test_a_tracking_id_counts_for_its_own_object_alone(fuzz):
    @fuzz(REFS, REFS, text_of(":", "/", "a", "_", "@", most=8))
    def check(ref, other, junk):
        stamped = {"metadata": Tracking().stamp("app", ref, "home")}
        assert Tracking().owner(ref, stamped) == "app"
        if (other.kind, other.name) != (ref.kind, ref.name):
            assert Tracking().owner(other, stamped) == ""
        assert junk.startswith(Tracking().owner(ref, {"metadata": {"annotations": {TRACKING_ID: junk}}}))


def test_references_of_any_shape_in_a_custom_resource_can_be_planned(fuzz):
    keys = st.sampled_from(
        ["name", "namespace", "kind", "apiVersion", "group", "secretRef", "secretName", "Ref"]
    )

    @fuzz(data_of(keys, st.sampled_from(["s", "t", "ns", "Secret", "Thing", "v1", ""]) | SCALARS))
    def check(spec):
        thing = finalized(make.manifest("a.example.com/v1", "Thing", "ns", "t", spec=spec))
        assert deletion([thing, make.secret("ns", "s")]).deleted == {"Thing/ns/t", "Secret/ns/s"}


def test_addresses_versions_and_patterns(fuzz):
    signs = (
        *"/:@?#[]{},*!\\-.^~<>=|+x ",
        "://",
        "https",
        "git",
        ".git",
        "ref=",
        "a",
        "0",
        "1",
        "²",
        "h",
        "9" * 5000,
    )

    @fuzz(text_of(*signs, most=10))
    def check(text):
        for parse in (GitFolder.parse, normalise_url, host_and_path, is_misleading, values.duration):
            parse(text)
        assert SECRET not in shown(f"https://me:{SECRET}@example.com/{text}")
        assert versions.highest(text, ["1.0.0", "junk", text]) in (None, "1.0.0", text)
        assert globs.matches(globs.escape(text[:100]), text[:100])
        if globs.valid(text):
            globs.matches(text, "a/b"), globs.matches_path(text, "a/b")


def test_a_helm_release_is_read_or_called_damaged(fuzz):
    hook = {"manifest": yaml.safe_dump(make.job("", "j")), "events": ["pre-delete"], "weight": 1}
    release = {
        "name": "web",
        "namespace": "ns",
        "info": {"status": "deployed"},
        "manifest": MANIFESTS,
        "hooks": [hook],
    }
    manifests = damaged(MANIFESTS, text_of(*YAML_SIGNS, most=3)) | spoilt(make.job("", "j")).map(json.dumps)
    releases = spoilt(release) | manifests.map(
        lambda m: release | {"manifest": m, "hooks": [hook | {"manifest": m}]}
    )

    @fuzz(releases, st.sampled_from([None, None, None, -1, -9, 12]))
    def check(content, cut):
        stored = tool.stored_release("ns", "web", gzip.compress(json.dumps(content).encode())[:cut])
        try:
            revision = helm.decode(stored)
            found = [*helm.objects_in(revision.manifest, ref_of(stored))]
            found += [each.body for each in helm.delete_hooks(revision, ref_of(stored))]
        except EbbtideError as error:
            assert "is damaged" in str(error) and SECRET not in str(error)
        else:
            assert cut is None and all(ref_of(obj).kind.name for obj in found)


def test_a_flux_inventory_is_read_whole_or_called_damaged(fuzz):
    sound = tool.kustomization("ns", "k", [make.service("ns", "web"), make.namespace_object("n")])

    @fuzz(spoilt(sound["status"]["inventory"]) | st.sampled_from([1, {"entries": {"id": "a_b__C"}}]))
    def check(inventory):
        try:
            found = flux.entries_of(sound | {"status": {"inventory": inventory}})
        except EbbtideError as error:
            assert "is damaged" in str(error)
        else:
            entries = inventory.get("entries") if isinstance(inventory, dict) else inventory
            assert len(found) == len(entries) if found else not entries


def test_kapps_record_and_rules(fuzz):
    sound = tool.kapp_app("ns", "web", "1")
    words = text_of("delete ", "upsert ", "before ", "after ", "deleting ", "g", "{name}", "{", most=6)

    @fuzz(spoilt(json.loads(sound["data"]["spec"])), words, words)
    def check(spec, group, rule):
        with suppress(EbbtideError):
            assert kapp._meta(sound | {"data": {"spec": json.dumps(spec)}}).label_value == spec["labelValue"]
        member = tool.by_kapp(make.config_map("ns", "a"), "1", change_group=group, change_rule=rule)
        warnings = []
        ordered = list(kapp.precedences({ref_of(member): member}, warnings))
        assert ordered or warnings or "upsert" in rule


def test_ebbtides_own_record_is_read_or_called_damaged(fuzz):
    sound = {
        "objects": [[["", "Secret"], "ns", "a"]],
        "options": ["A=b"],
        "stopped": [],
        "replaced": [{"a": 1}],
    }
    texts = spoilt(sound).map(json.dumps) | st.just('{"replaced": [{"a": ' + "[" * 100_000)

    @fuzz(texts, st.sampled_from([None, None, -1, -8, 12]))
    def check(text, cut):
        data = base64.b64encode(gzip.compress(text.encode())[:cut]).decode()
        stored = make.manifest(
            "v1", "Secret", "ns", "r", annotations={"ebbtide.dev/format": "1"}, data={"record": data}
        )
        try:
            records.decode(stored)
        except EbbtideError as error:
            assert "is damaged" in str(error)
