"""Running helm and kustomize."""

import re
import subprocess
from pathlib import Path

from ebbtide import cache
from ebbtide.model.censor import Censor
from ebbtide.model.censor.quotations import without_quotations
from ebbtide.model.refs import printable
from ebbtide.sources import limits
from ebbtide.sources.capture import captured
from ebbtide.sources.files import refusal
from ebbtide.sources.secret_inputs import censor_for

_MAX_COMPLAINT = 2000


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
        said = complaint(result.stderr, censor_for(arguments)) or f"exit status {result.returncode}"
        raise refusal(f"{command} failed: {said}", folder)
    return result.stdout


def complaint(stderr: bytes, censor: Censor | None = None) -> str:
    """The program's last word, on one line, without the warnings before it or the input that it quotes."""
    text = stderr.decode(errors="replace")
    if error := re.search(r"^Error: ", text, re.MULTILINE):
        text = text[error.end() :]
    text = text.replace("Use --debug flag to render out invalid YAML", "")
    text = (censor or Censor()).hide(without_quotations(text))
    return printable(text[:_MAX_COMPLAINT])
