"""Go templates give what `helm template` gives, which has the same engine and the same Sprig."""

import json
import os
import re
import subprocess
from base64 import b64decode
from pathlib import Path

from ebbtide.argo.sets.templates import go
from ebbtide.argo.sets.templates.functions import CHANGEABLE, FUNCTIONS
from ebbtide.model.errors import EbbtideError
from support.sets import load, one_loop, sets_fixture  # noqa: F401

LINES = (Path(__file__).parents[1] / "support" / "template_cases.txt").read_text().splitlines()
CASES = [line for line in LINES if not line.startswith("#")]
PARAMETERS = {
    "name": "Web App",
    "blank": "",
    "on": True,
    "nothing": None,
    "count": 3,
    "zero": 0,
    "million": 1000000,
    "ratio": 2.5,
    "tiny": 0.00001,
    "words": ["a", "b", "c"],
    "none": [],
    "mixed": [1, "b", None, False, {"k": []}],
    "nested": {"b": "two", "a": {"x": 1}},
}


def by_helm(helm, folder):
    """`include` keeps the "<no value>" that Helm removes from a whole file, and base64 hides it."""
    (folder / "templates").mkdir()
    (folder / "Chart.yaml").write_text("{apiVersion: v2, name: oracle, version: 1.0.0}")
    given = json.dumps(json.dumps(PARAMETERS))
    lines = ["apiVersion: v1", "kind: ConfigMap", "metadata: {name: oracle}", "data:"]
    for index, case in enumerate(CASES):
        (folder / "templates" / f"_{index}.tpl").write_text(case)
        lines.append(
            f'  c{index}: "{{{{ include "oracle/templates/_{index}.tpl" (fromJson {given}) | b64enc }}}}"'
        )
    (folder / "templates" / "all.yaml").write_text("\n".join(lines))
    environment = {"HOME": str(folder), "TZ": "UTC", "KUBECONFIG": os.devnull}
    done = subprocess.run([helm, "template", folder], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    data = load(done.stdout)["data"]
    return [b64decode(data[f"c{index}"]).decode() for index in range(len(CASES))]


@one_loop
async def test_every_case_renders_as_helm_renders_it(sets, tools, tmp_path):
    expected = by_helm(tools["helm"], tmp_path)
    generators = [{"list": {"elements": [PARAMETERS]}}]
    differences = []
    for case, wanted in zip(CASES, expected, strict=True):
        try:
            if "derivePassword" in case:  # Its scrypt could outlast a worker's second on a slow machine.
                found = go.compiled(case, "", "default", [])({})
            else:
                (found,) = await sets.names(generators, case)
        except EbbtideError as error:
            found = f"error: {error}"
        if found != wanted:
            differences.append(f"{case}\n   helm: {wanted!r}\n   ours: {found!r}")
    assert not differences, "\n".join(differences)


def test_the_cases_call_every_function_that_helm_can_vouch_for():
    called = set(re.findall(r"\w+", " ".join(CASES)))
    others = {"normalize", "slugify", "bcrypt", "htpasswd", "buildCustomCert"}
    assert set(FUNCTIONS) - called - CHANGEABLE == others
