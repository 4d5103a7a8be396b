"""The command: its views, its patches, bad input, and real installs."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from ebbtide.explain.lint.findings import Rule
from support.examples import EXAMPLES
from support.linting import HOST, WAVE, report, run, save, without_port, written
from support.objects import without
from support.operators import instance, operator
from support.planning import annotated

ROOT = Path(__file__).parents[2]
INSTALLS = ROOT.parent / "shared" / "installs"
MANUAL = (ROOT / "docs/reference/lint.md").read_text()
SOURCE = [*operator("op"), instance("op", "a")]


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_manual_has_every_rule_and_a_real_report():
    assert re.findall(r"^\| `([a-z-]+)` \| (\w+) \|", MANUAL, re.M) == [(r.id, r.operation) for r in Rule]
    shutil.copytree(EXAMPLES / "operator", "examples/operator")
    for block in re.findall(r"```console\n(.*?)```", MANUAL, re.DOTALL):
        command, *shown = block.splitlines()
        printed = run(*shlex.split(command)[3:]).stdout.splitlines()
        assert [line for line in shown if line not in printed] == []


def test_the_pre_commit_hook_runs():
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    assert (hook["entry"], hook["pass_filenames"]) == ("ebbtide lint", False)
    assert re.search(hook["files"], str(save(Path("app/all.yml"), SOURCE)))
    Path(".pre-commit-config.yaml").write_text("repos: []\n")
    assert "controller-goes-first" in run(*hook["args"], code=1).stdout


def test_an_application_in_another_letter_case_is_not_passed_over():
    slip = {"apiVersion": "argoproj.io/v1alpha1", "kind": "application", "metadata": {"name": "a"}}
    assert "write Application, not application" in run("-f", save(Path("a.yaml"), [slip]), code=1).stderr


def test_sarif():
    quiet = annotated(instance("op", "b"), extra={"ebbtide.dev/lint-ignore": "all"})
    path = save(Path("my apps/a#1.yaml"), SOURCE, quiet)
    log = json.loads(run("-f", path.resolve(), "-o", " SARIF", code=1).stdout)
    [only] = log["runs"]
    first, second = only["results"]
    assert (log["version"], first["level"]) == ("2.1.0", "error")
    assert (
        only["tool"]["driver"]["rules"][first["ruleIndex"]]["id"]
        == first["ruleId"]
        == "controller-goes-first"
    )
    for place, kind in ((first["locations"], "Widget"), (first["relatedLocations"], "Deployment")):
        where = place[0]["physicalLocation"]
        assert where["artifactLocation"]["uri"] == "my%20apps/a%231.yaml"
        assert path.read_text().splitlines()[where["region"]["startLine"]] == f"kind: {kind}"
    assert [len(each["suppressions"]) for each in (first, second)] == [0, 1]
    assert first["partialFingerprints"] != second["partialFingerprints"]


def waves_after(kustomization, tools):
    save(Path("app/kustomization.yaml"), kustomization | {"transformers": ["waves.yaml"]})
    built = subprocess.run([tools["kustomize"], "build", "app"], capture_output=True, check=True).stdout
    found = [(each, each["metadata"].get("annotations", {})) for each in yaml.safe_load_all(built)]
    return {f"{each['kind']}/{each['metadata']['name']}": int(it[WAVE]) for each, it in found if WAVE in it}


def test_kustomize_applies_the_patch_despite_prefixes_and_hashes(tools):
    parts = without(operator("op", config_maps=["settings"]), "Namespace")
    save(Path("app/all.yaml"), parts, [instance("op", f"w{n}") for n in range(9)])
    kustomization = {
        "resources": ["all.yaml"],
        "namePrefix": "prod-",
        "namespace": "prod",
        "configMapGenerator": [{"name": "settings", "namespace": "op", "literals": ["a=b"]}],
    }
    save(Path("app/kustomization.yaml"), kustomization)
    before = Path("app/all.yaml").read_bytes()
    wanted = written(report("app", "--fix"), "patched")
    result = run("-f", "app", "--fix", code=1)
    assert "waves for 6 rendered objects" in result.stderr
    Path("app/waves.yaml").write_text(result.stdout)
    assert waves_after(kustomization, tools) == wanted
    assert (report("app")["findings"], Path("app/all.yaml").read_bytes()) == ([], before)


def test_kustomize_applies_the_patch_to_what_helm_rendered(tools):
    save(Path("chart/Chart.yaml"), {"apiVersion": "v2", "name": "chart", "version": "1.0.0"})
    save(
        Path("chart/templates/all.yaml"),
        operator("op"),
        instance("op", "{{ .Release.Name }}.a", namespace=""),
    )
    patch = run("-f", "chart", "--name", "shop", "-n", "op", "--fix", code=1).stdout
    output = subprocess.run(
        [tools["helm"], "template", "shop", "chart"], capture_output=True, check=True
    ).stdout
    save(Path("app/alike.yaml"), instance("op", "shop-a", namespace=""))
    Path("app/all.yaml").write_bytes(output)
    Path("app/waves.yaml").write_text(patch)
    assert waves_after({"resources": ["all.yaml", "alike.yaml"]}, tools) == {"Widget/shop.a": 1}
    piped = run("-f", "-", "-n", "op", "--fix", "-o", "json", stdin=output, code=1)
    assert written(json.loads(piped.stdout), "patched") == {"Widget/shop.a": 1}


def test_files_are_edited_where_that_spares_a_patch(tools):
    save(Path("app/op/all.yaml"), operator("op"))
    save(Path("app/op/kustomization.yaml"), {"resources": ["all.yaml"]})
    save(Path("app/widgets.yaml"), [instance("op", f"w{n}") for n in range(9)])
    fixed = report("app", "--fix")
    assert (len(written(fixed)), fixed["fix"]["patch"], fixed["errors"]) == (9, "", 0)


def test_a_file_that_sops_has_signed_is_never_edited():
    sealed = instance("op", "a") | {"sops": {"mac": "ENC[AES256_GCM,data:eA==,type:str]"}}
    before = save(Path("app/sealed.yaml"), sealed).read_bytes()
    save(Path("app/operator.yaml"), operator("op"))
    assert report("app", "--fix")["errors"] == 0
    assert Path("app/sealed.yaml").read_bytes() == before


def test_the_report_never_lands_in_a_redirected_patch():
    result = run("-f", "-", "--fix", code=0, stdin=yaml.safe_dump_all(operator("op")))
    assert result.stdout == "" and "0 errors" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        ("", 2, "give the source with -f"),
        ("-f good.yaml --as flux", 2, "not one of argocd, helm"),
        ("-f good.yaml --as Helm --fix", 2, "which Helm ignores"),
        ("-f good.yaml --repo nowhere", 2, "URL=FOLDER"),
        (f"-f good.yaml --repo https://{HOST}=absent", 2, "is not a folder"),
        ("-f good.yaml -o Replace=maybe", 2, "needs one of the values"),
        ("-f good.yaml -f bad.yaml --fix", 1, "bad.yaml:2: invalid YAML"),
        ("-f empty.yaml", 1, "hold no objects"),
        (f"-f https://user:pw@{HOST}/a.git", 1, f"error: https://{HOST}/a.git is an address"),
        ("-f overlay", 1, f"base/kustomization.yaml: it needs https://{HOST}/b.git"),
        ("-f chart", 1, "run helm dependency build"),
    ],
    ids=without_port,
)
def test_bad_input_changes_nothing(arguments, code, words, tools):
    before = save(Path("good.yaml"), SOURCE).read_bytes()
    Path("bad.yaml").write_text("a: b\n\tc: d\n")
    Path("empty.yaml").write_text("# Nothing.\n")
    save(Path("overlay/kustomization.yaml"), {"resources": ["../base"]})
    save(Path("base/kustomization.yaml"), {"resources": [f"https://{HOST}/b.git"]})
    needed = [{"name": "d", "version": "1.0.0", "repository": f"https://{HOST}/charts"}]
    save(
        Path("chart/Chart.yaml"),
        {"apiVersion": "v2", "name": "c", "version": "1.0.0", "dependencies": needed},
    )
    assert words in run(*arguments.split(), code=code).stderr
    assert Path("good.yaml").read_bytes() == before


@pytest.mark.skipif(not INSTALLS.is_dir(), reason="the real installs are not at ../shared/installs")
@pytest.mark.parametrize(
    "path", sorted(INSTALLS.glob("*.yaml")) or [None], ids=lambda path: path and path.stem
)
def test_real_installs(path):
    assert report(path)["errors"] == 0
    if path.stem == "knative-serving":  # It ships custom resources in one wave with their controllers.
        assert report(path)["warnings"] > report(shutil.copyfile(path, path.name), "--fix")["warnings"]
