"""What may be secret in the input of a Helm or Kustomize that has failed, and so has rendered no Secret."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ebbtide.model.censor import Censor
from ebbtide.model.censor.values import Value, credentials_in, is_credential, leaves
from ebbtide.model.errors import InputError
from ebbtide.model.objects import dig, tables, text, texts
from ebbtide.sources.files import content
from ebbtide.sources.stream import documents

_UNESCAPED_COMMA = re.compile(r"(?<!\\),")
_SECRET_TEMPLATE = re.compile(rb"^kind:\s*[\"']?Secret\b", re.MULTILINE)
_USED_VALUE = re.compile(rb"\.Values\.([\w.]+)")
_NOT_SECRET = re.compile(r"name|image|version|labels|annotations", re.IGNORECASE)
_KUSTOMIZE_PATHS = ("resources", "bases", "components", "patches.path", "patchesStrategicMerge")


def censor_for(arguments: Sequence[str], within: Sequence[Path] = ()) -> Censor:
    """For a program that was run with those arguments. Given `within`, nothing elsewhere is read."""
    inputs = _Inputs([Path(os.path.realpath(path)) for path in within])
    folder = Path(arguments[-1])
    if arguments[0] == "template":
        inputs.read_chart(folder, arguments)
    elif arguments[0] == "build":
        inputs.read_kustomization(folder)
    return inputs.censor


def censor_for_values(texts: Sequence[bytes], parameters: Sequence[tuple[str, str]]) -> Censor:
    """For a chart that was rendered elsewhere, of whose input only these values and parameters are known."""
    inputs = _Inputs([])
    for data in texts:
        for values in inputs.parsed(data, "values"):
            inputs.censor.learn_values(_credentials(values))
    for key, value in parameters:
        inputs.learn(key, value)
    return inputs.censor


class _Inputs:
    def __init__(self, within: list[Path]) -> None:
        self.censor, self._within = Censor(), within

    def read_chart(self, folder: Path, arguments: Sequence[str]) -> None:
        """What is set on the command line, and values that are named like credentials or go into Secrets."""
        templates = map(self._content, folder.glob("templates/**/*.y*ml"))
        used = {
            path.decode()
            for template in filter(_SECRET_TEMPLATE.search, templates)
            for path in _USED_VALUE.findall(template)
        }
        self._read_values(folder / "values.yaml", used)
        for argument in arguments:
            option, _, given = argument.partition("=")
            if option == "--values":
                self._read_values(Path(given), used)
            elif option == "--set-file":
                key, _, path = given.rpartition("=")
                self.censor.learn_values([Value(key, self._content(Path(path)))])
            elif option.startswith("--set"):
                for assignment in _UNESCAPED_COMMA.split(given):
                    key, _, value = assignment.partition("=")
                    self.learn(key, re.sub(r"\\(.)", r"\1", (value or key).strip("{}")))

    def _read_values(self, path: Path, used: set[str]) -> None:
        for values in self._documents(path):
            self.censor.learn_values(_credentials(values))
            for key in used:
                self.learn(key, dig(values, key))

    def learn(self, key: str, value: Any) -> None:
        if is_credential(key) or not _NOT_SECRET.search(key):
            self.censor.learn_values(leaves(value, key))

    def read_kustomization(self, top: Path) -> None:
        """The Secrets among its resources and patches, and what it generates Secrets from."""
        pending, seen = [top], set[str]()
        while pending:
            path = pending.pop()
            if (real := os.path.realpath(path)) in seen:
                continue
            seen.add(real)
            self.censor.learn([each for each in self._documents(path) if isinstance(each, dict)])
            for file in path.glob("[kK]ustomization*"):
                for body in self._documents(file):
                    self._read_generators(path, body)
                    entries = (entry for field in _KUSTOMIZE_PATHS for entry in texts(body, field))
                    pending += (path / entry for entry in entries if entry.isprintable() and len(entry) < 255)

    def _read_generators(self, folder: Path, body: Any) -> None:
        self.censor.learn_values(_credentials(dig(body, "helmCharts")))
        for generator in tables(body, "secretGenerator"):
            lines = [literal.encode(errors="replace") for literal in texts(generator, "literals")]
            for name in filter(None, (*texts(generator, "envs"), text(generator, "env"))):
                lines += self._content(folder / name).splitlines()
            for key, _, value in (line.partition(b"=") for line in lines):
                self.censor.learn_values([Value(key.decode(errors="replace"), value)])
            for entry in texts(generator, "files"):
                self.censor.learn_values([Value(entry, self._content(folder / entry.split("=", 1)[-1]))])

    def _content(self, path: Path) -> bytes:
        with suppress(InputError, OSError, ValueError):
            real = Path(os.path.realpath(path))
            if real.is_file() and (not self._within or any(map(real.is_relative_to, self._within))):
                return content(real)
        return b""

    def _documents(self, path: Path) -> list[Any]:
        return self.parsed(self._content(path), str(path))

    def parsed(self, data: bytes, name: str) -> list[Any]:
        try:
            return [value for value, _ in documents(data, name)]
        except InputError:  # That may be why the program failed, so its lines are all that there is to go by.
            self.censor.learn_values(credentials_in(data))
            return []


def _credentials(values: Any) -> Iterator[Value]:
    """Whatever stands under a key such as `password` or `secrets`, and the passwords within other texts."""
    pending = [values]
    while pending:
        found = pending.pop()
        if isinstance(found, dict):
            for key, each in found.items():
                if is_credential(str(key)):
                    yield from leaves(each, str(key))
            if is_credential(text(found, "name")):  # An environment variable.
                yield from leaves(found.get("value"), found["name"])
            pending += found.values()
        elif isinstance(found, list):
            pending += found
        elif isinstance(found, str):
            yield from credentials_in(found.encode(errors="replace"))
