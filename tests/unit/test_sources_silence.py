"""Sources that give nothing, and files that only stand in for manifests."""

import base64
import gzip
import io
import json
import tarfile
from pathlib import Path

import pytest

import ebbtide
from ebbtide.sources.chart_files import may_look_up, read_chart
from support.repositories import config_map, names, refusal, render

CIPHER = "ENC[AES256_GCM,data:eA==,iv:eA==,tag:eA==,type:str]"
SOPS = {"sops": {"mac": CIPHER, "version": "3.9.0"}}
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d" * 32 + b"\nsize 12345\n"
GIT_CRYPT = b"\0GITCRYPT\0" + bytes(range(128, 256))
OPAQUE = [
    ("Git LFS", LFS),
    ("Git LFS", LFS.replace(b"\n", b"\r\n")),
    ("git-crypt", GIT_CRYPT),
    ("with age", b"age-encryption.org/v1\n-> X25519 abc\nxyz\n--- abc\n\xff\xfe"),
    ("with age", b"-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n-----END AGE ENCRYPTED FILE-----\n"),
    ("ansible-vault", b"$ANSIBLE_VAULT;1.1;AES256\n6231\n3864\n"),
    ("PGP", b"-----BEGIN PGP MESSAGE-----\n\nhQEM\n-----END PGP MESSAGE-----\n"),
    ("PGP", b"\x85\x01\x0c\x03" + bytes(range(128, 256))),
    ("SOPS", json.dumps(SECRET | {"stringData": {"key": CIPHER}} | SOPS).encode()),
    (
        "SOPS",
        json.dumps({"apiVersion": CIPHER, "kind": CIPHER, "metadata": {"name": CIPHER}} | SOPS).encode(),
    ),
    ("SOPS", json.dumps({"data": CIPHER} | SOPS).encode()),
]
SOPS_SECRET = {
    "apiVersion": "isindir.github.com/v1alpha3",
    "kind": "SopsSecret",
    "metadata": {"name": "sealed"},
}
ORDINARY = {
    "app/.sops.yaml": "creation_rules:\n- {encrypted_regex: ^data$, age: age1abc}\n",
    "app/._a.yaml": b"\0\x05\x16\x07\0\x02\0\0Mac OS X\xb0",
    "app/a.yaml": json.dumps(config_map("a") | {"data": {"pointer": LFS.decode(), "example": CIPHER}}),
    "app/b.yaml": json.dumps(SOPS_SECRET | {"spec": {"key": CIPHER}} | SOPS),
    "app/backup.yaml.age": OPAQUE[3][1],
    "app/logo.png": LFS,
}
CHART = {"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"}
RENDERED = {
    "template": CHART | {"app/templates/db.yaml": LFS},
    "crd": CHART | {"app/crds/db.yaml": LFS},
    "values": CHART | {"app/values.yaml": LFS},
    "subchart": CHART | {"app/charts/db-1.0.0.tgz": LFS},
    "resource": {"app/kustomization.yaml": "resources: [db.yaml]", "app/db.yaml": LFS},
    "base": {
        "app/kustomization.yaml": "resources: [../base]",
        "base/kustomization.yaml": "resources: [db.yaml]",
        "base/db.yaml": LFS,
    },
}


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def problem(*sources, **options):
    with pytest.raises(ebbtide.InputError) as caught:
        ebbtide.load("app", *sources, **options)
    [only] = caught.value.problems
    return str(only)


def source(repo, **more):
    return {"repoURL": repo.url, "path": "app", **more}


@pytest.mark.parametrize(
    "files",
    [
        {"app": "# A comment.\n---\n"},
        {"app": "{apiVersion: v1, kind: List, items: []}"},
        {"app/README.md": ""},
        {"app/kustomization.yaml": "{resources: [], namespace: a}"},
        CHART,
    ],
)
def test_any_one_source_that_gives_nothing_refuses_a_prune(files, tools):
    write(files | {"full.yaml": json.dumps(config_map("a"))})
    app = ebbtide.load("app", "full.yaml", "app")
    [refused] = ebbtide.plan_offline(ebbtide.Sync(app, prune=True)).refusals
    assert refused.startswith("app is empty") and "--allow-empty" in refused
    for request in (ebbtide.Sync(app), ebbtide.Sync(app, prune=True, allow_empty=True)):
        assert not ebbtide.plan_offline(request).refusals


def test_a_source_that_another_has_read_already_is_not_empty():
    write({"app/a.yaml": json.dumps(config_map("a")), "app/empty.yaml": ""})
    assert not ebbtide.load("app", "app/a.yaml", "app", "./app").empty_sources


@pytest.mark.parametrize(("cause", "content"), OPAQUE)
def test_a_pointer_or_ciphertext_is_named(cause, content):
    write({"app/db.yaml": content})
    for given in ("app/db.yaml", "app"):
        assert problem(given).startswith("app/db.yaml") and cause in problem(given)


def test_a_hidden_file_that_cannot_be_read_is_not_taken_for_settings():
    write({"app/.db.yaml": GIT_CRYPT})
    assert "git-crypt" in problem("app")


async def test_a_pointer_or_ciphertext_in_a_repository_is_named(repo, repositories):
    cases = [*OPAQUE, ("is not text", bytes(range(1, 256)))]
    repo.commit({f"app/{index}/db.yaml": content for index, (_, content) in enumerate(cases)})
    for index, (cause, _) in enumerate(cases):
        said = await refusal(repositories, source(repo, path=f"app/{index}"))
        assert cause in said and "db.yaml" in said


@pytest.mark.parametrize("place", RENDERED)
async def test_a_pointer_that_a_renderer_stumbles_on_is_named(place, tools, repo, repositories):
    write(RENDERED[place])
    repo.commit(RENDERED[place])
    for said in (problem("app"), await refusal(repositories, source(repo))):
        assert "Git LFS" in said and list(RENDERED[place])[-1] in said


def test_ciphertext_does_not_become_a_secrets_value(tools):
    generator = "secretGenerator: [{name: s, files: [key]}]"
    template = json.dumps(SECRET | {"data": {"key": "{{ b64enc .Values.key }}"}})
    write({"k/kustomization.yaml": generator, "k/key": GIT_CRYPT, "locked.yaml": GIT_CRYPT})
    write(CHART | {"app/templates/s.yaml": template, "sealed.yaml": json.dumps({"key": CIPHER} | SOPS)})
    assert "git-crypt" in problem("k")
    assert "SOPS" in problem("app", helm_values=["sealed.yaml"])
    assert problem("app", helm_values=["locked.yaml"]).startswith("locked.yaml: this is encrypted")


async def test_an_ordinary_repository_is_not_refused(repo, repositories):
    unlocking = SECRET | {"data": {"key": base64.b64encode(b"\0GITCRYPTKEY\0").decode()}}
    files = ORDINARY | {"app/c.yaml": json.dumps(unlocking)}
    write(files)
    repo.commit(files | {"app/values.enc.yaml": json.dumps({"password": CIPHER} | SOPS)})
    assert names(ebbtide.load("app", "app").manifests) == ["a", "sealed", "s"]
    assert names((await render(repositories, source(repo))).manifests) == ["a", "sealed", "s"]


def test_lookup_is_found_in_a_packed_subchart_but_not_in_prose_or_ignored_files():
    call, packed = b'{{ lookup "v1" "Secret" "a" "b" }}', io.BytesIO()
    write(
        {"app/.helmignore": "old/\n*.bak", "app/old/a": call, "app/x/a.bak": call, "app/a": "A DNS lookup."}
    )
    assert read_chart(Path("app")).keys() == {".helmignore", "a"}
    assert not may_look_up(read_chart(Path("app")).items())
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add("app/old")
    write({"app/charts/db.tgz": gzip.compress(packed.getvalue())})
    assert may_look_up(read_chart(Path("app")).items())
