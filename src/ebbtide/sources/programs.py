"""Running helm and kustomize."""

import re
import subprocess
from pathlib import Path

from ebbtide import cache
from ebbtide.sources import limits
from ebbtide.sources.capture import captured
from ebbtide.sources.files import refusal

_MAX_COMPLAINT = 2000

# Where the two programs, and the YAML libraries inside them, quote their input. It may be a Secret.
_QUOTATIONS = (
    r"(with config: )`.*`",
    r"(cannot (?:decode|unmarshal) !!\w+ )`.*`",
    r"(unknown anchor )'[^']*'",
    r"(literal sources? ).*",
    r"(JSON patch from ).*",
    r"(invalid map key: |unsupported map key |(?i:document separator): ).*",
    r"(failed parsing --set data: ).*",
    r"(illegal base64 data|invalid utf8 bytes).*",
    r"()(?:map\[string\]interface \{\}\{|map\[[^\]\s]+:|\{\").*",
    r"(- at '[^']*': )'[^\n]*'(?= does not match| is not valid)",
)


def run(program: str, arguments: list[str], folder: Path) -> bytes:
    """What the program prints. Raises InputError, against the folder, unless it succeeds."""
    command = f"{program} {arguments[0]}"
    try:
        result = captured([program, *arguments])
    except FileNotFoundError:
        raise refusal(f"rendering this folder needs {cache.absent(program)}", folder) from None
    except subprocess.TimeoutExpired:
        raise refusal(f"{command} did not finish in {limits.MAX_SECONDS} seconds", folder) from None
    except (OSError, ValueError) as error:
        raise refusal(f"cannot run {program}: {error}", folder) from None
    if result.returncode:
        said = complaint(result.stderr) or f"exit status {result.returncode}"
        raise refusal(f"{command} failed: {said}", folder)
    return result.stdout


def complaint(stderr: bytes) -> str:
    """The program's last word, on one line, without the warnings before it or the input that it quotes."""
    text = stderr.decode(errors="replace")
    if error := re.search(r"^Error: ", text, re.MULTILINE):
        text = text[error.end() :]
    text = text.replace("Use --debug flag to render out invalid YAML", "")
    for quotation in _QUOTATIONS:
        text = re.sub(quotation, r"\1(not shown)", text, flags=re.DOTALL)
    return " ".join("".join(c if c.isprintable() else " " for c in text[:_MAX_COMPLAINT]).split())
