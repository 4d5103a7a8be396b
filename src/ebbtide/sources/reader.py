"""Sources into manifests, or into every problem that they have."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from ebbtide.model.errors import InputError, Origin, Problem
from ebbtide.model.manifest import Manifest, has_secret
from ebbtide.sources import helm, kustomize, limits, opaque
from ebbtide.sources.allowance import Allowance, TooMuch
from ebbtide.sources.document import Document
from ebbtide.sources.files import STDIN, content, refusal
from ebbtide.sources.folders import Form, Part, parts, passed_over
from ebbtide.sources.helm import ChartSettings
from ebbtide.sources.manifests import unlimited, within_limits
from ebbtide.sources.offline import NO_NETWORK, remote_entries
from ebbtide.sources.overlays import outermost
from ebbtide.sources.reading import Batch, Reading
from ebbtide.sources.stream import parse
from ebbtide.sources.trees import Tree
from ebbtide.sources.urls import scheme_of, shown

Source = str | os.PathLike[str]

_STANDARD_INPUT = Part(Form.NAMED_FILE, Path(STDIN))


def read(sources: Sequence[Source], chart: ChartSettings, *, offline: bool = False) -> list[Manifest]:
    """Every object in the sources, in order."""
    return read_each(sources, chart, offline=offline).manifests


def read_each(sources: Sequence[Source], chart: ChartSettings, *, offline: bool = False) -> Reading:
    """What each source holds. All or nothing, since the caller prunes what is absent.

    With `offline`, whatever would have to be fetched is a problem.
    """
    if addresses := [os.fspath(source) for source in sources if offline and _is_address(source)]:
        raise InputError(Problem(f"{shown(each)} is an address, {NO_NETWORK}") for each in addresses)
    trees: list[Tree] = []
    with ExitStack() as fetched:
        found = [
            (_name(source), _fetched(source, fetched, trees) if _is_address(source) else _parts(source))
            for source in sources
        ]
        reader = _Reader(chart, trees, offline)
        try:
            problems = [each for each in within_limits(reader.results(found)) if isinstance(each, Problem)]
        except TooMuch as error:
            problems = list(error.problems)
    for tree in trees:
        problems = list(map(tree.retold, problems))
    if problems:
        raise InputError(problems)
    return Reading([name for name, _ in found], list(reader.batches.values()))


def is_chart(source: Source) -> bool:
    """Whether reading the source runs Helm: it is a chart, or a folder with a chart in it.

    An address may be either, and is not fetched to find out.
    """
    return _is_address(source) or any(map(_is_chart, _parts(source)))


def _is_address(source: Source) -> bool:
    """A file that has such a name is a file."""
    name = os.fspath(source)
    return ("://" in name or bool(scheme_of(name.strip()) and "@" in name)) and not os.path.lexists(name)


def _fetched(source: Source, cleanup: ExitStack, trees: list[Tree]) -> list[Part | Problem]:
    from ebbtide.sources import addresses  # Only those who give an address pay for importing this.

    folder = cleanup.enter_context(TemporaryDirectory(prefix="ebbtide-"))
    try:
        tree, path = addresses.fetch(os.fspath(source), Path(folder))
        trees.append(tree)
        found = _parts(path)
        for part in found:
            if isinstance(part, Part):
                addresses.require_inside(tree, part)
    except InputError as error:
        return list(error.problems)
    return found


def _is_chart(part: Part | Problem) -> bool:
    return isinstance(part, Part) and part.form is Form.CHART


def _parts(source: Source) -> list[Part | Problem]:
    name = os.fspath(source)
    if name == "-":
        return [_STANDARD_INPUT]
    if not name or "\0" in name:  # Path("") is the working folder, and an unset variable must not mean that.
        return [Problem(f"{name!r} is not the name of a source")]
    path = Path(name)
    if path.name == helm.FILE:
        return [Problem("give the chart's folder as the source, not this file", Origin(name))]
    found = list(islice(parts(path), limits.MAX_DOCUMENTS + 1))
    if len(found) > limits.MAX_DOCUMENTS:
        raise TooMuch(f"{limits.MAX_DOCUMENTS:,} documents", Origin(name))
    return outermost(found, path)


def _name(source: Source) -> str:
    name = os.fspath(source)
    return "standard input" if name == "-" else shown(name) if _is_address(name) else name


class _Reader:
    """Reads each file or folder once, however many sources lead to it."""

    def __init__(self, settings: ChartSettings, trees: Sequence[Tree], offline: bool) -> None:
        self._settings, self._trees, self._offline = settings, trees, offline
        self._allowance = Allowance()
        self._values: list[tuple[str, bytes]] = []
        self.batches: dict[tuple[Form, str], Batch] = {}

    def results(self, sources: list[tuple[str, list[Part | Problem]]]) -> Iterator[Manifest | Problem]:
        """Fills `batches` meanwhile."""
        self._values, unusable = _values([part for _, found in sources for part in found], self._settings)
        yield from unusable
        for name, part in ((name, part) for name, found in sources for part in found):
            if isinstance(part, Problem):
                yield part
            elif known := self.batches.get(identity := (part.form, os.path.realpath(part.path))):
                known.sources.add(name)
            elif not (unusable and part.form is Form.CHART):
                batch = Batch({name}, self._trees)
                try:
                    if (documents := self._documents(part, batch)) is None:
                        continue
                    for result in unlimited(documents):
                        if isinstance(result, Manifest):
                            batch.manifests.append(batch.retold(result))
                        yield result
                except TooMuch:
                    raise
                except InputError as error:
                    is_rendered = part.form in (Form.CHART, Form.KUSTOMIZATION)
                    yield from (opaque.explained(error, part.path.parent) if is_rendered else error).problems
                if batch.chart and not (has_secret(batch.manifests) or batch.is_blind):
                    batch.chart = None  # Nothing will call for another render.
                self.batches[identity] = batch

    def _documents(self, part: Part, batch: Batch) -> Iterator[Document | Problem] | None:
        """None for a file that is passed over here, and may yet be read where another link leads to it."""
        folder = part.path.parent
        if part.form is Form.CHART:
            output, chart = helm.render(
                helm.Chart(folder, self._settings, self._values), offline=self._offline
            )
            batch.chart = None if self._offline else chart
            return helm.rendered(output, folder, self._allowance)
        if part.form is Form.KUSTOMIZATION:
            for path, address in remote_entries(folder) if self._offline else ():
                raise refusal(f"it needs {shown(address)}, {NO_NETWORK}", path)
            return kustomize.render(part.path, self._allowance)
        data = content(None if part is _STANDARD_INPUT else part.path)
        if part.form is Form.FOUND_FILE and passed_over(part.path, data):
            return None
        return parse(data, str(part.path), self._allowance)


def _values(
    found: list[Part | Problem], chart: ChartSettings
) -> tuple[list[tuple[str, bytes]], list[Problem]]:
    """Each values file's name and content, and what is wrong with the chart settings."""
    if not any(map(_is_chart, found)):
        # A source that could not be looked into may have been the chart.
        unused = (chart.values or chart.set) and all(isinstance(part, Part) for part in found)
        return [], [Problem("--values and --set are for Helm charts, and no source is one")] if unused else []
    values: list[tuple[str, bytes]] = []
    problems: list[Problem] = []
    for name in [os.fspath(path) for path in chart.values]:
        if name == "-" and (_STANDARD_INPUT in found or STDIN in dict(values)):
            problems.append(Problem("standard input can be read only once"))
            continue
        try:
            file, data = (STDIN, content(None)) if name == "-" else (name, content(Path(name)))
            values.append((file, opaque.require_plain(data, file)))
        except InputError as error:
            problems += error.problems
    return values, problems
