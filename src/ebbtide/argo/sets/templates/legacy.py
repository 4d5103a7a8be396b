"""The legacy form, {{ key }}. A tag stays as it is written unless it names a parameter that is text."""

from collections.abc import Callable

from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj


def compiled(source: str, where: str) -> Callable[[Obj], str]:
    if not any("}}" in line.partition("{{")[2] for line in source.split("\n")):
        return lambda _: source
    parts, end = [], 0
    while (start := source.find("{{", end)) >= 0:
        if (close := source.find("}}", start + 2)) < 0:
            raise EbbtideError(f"{where}: a {{{{ is never closed")
        parts.append((source[end:start], source[start + 2 : close].strip(), source[start : close + 2]))
        end = close + 2

    def render(given: Obj) -> str:
        filled = (text + (given[key] if isinstance(given.get(key), str) else tag) for text, key, tag in parts)
        return "".join(filled) + source[end:]

    return render
