"""What rendering a folder would fetch, for a reader that must not."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ebbtide.model.errors import InputError
from ebbtide.sources import references
from ebbtide.sources.trees import real

NO_NETWORK = "and this command does not use the network"


def remote_entries(folder: Path, *, bases: bool = True) -> Iterator[tuple[Path, str]]:
    """Each address that a kustomization or one of its local bases names, and the file that names it."""
    seen = {real(folder)}
    for current in (pending := [folder]):
        found = None
        with suppress(InputError, OSError):  # Kustomize says what is wrong with it.
            found = references.kustomization(current)
        if found is None:
            continue
        path, body = found
        yield from ((path, entry) for entry in references.files(body) if "://" in entry)
        for entry in references.bases(body):
            if references.is_remote(entry):
                yield from [(path, entry)] if bases else ()
            elif entry.isprintable() and real(current / entry) not in seen:
                seen.add(real(current / entry))
                pending.append(current / entry)
