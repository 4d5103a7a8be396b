"""Go templates, through gotpl in its sandbox."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from ebbtide.argo.sets.templates.functions import CHANGEABLE, FUNCTIONS, MOST_CHARACTERS, MOST_ITEMS
from ebbtide.argo.sets.templates.go_bytes import as_utf8
from ebbtide.argo.sets.templates.go_library import (
    ExecutionBudget,
    MissingKeyMode,
    SandboxPolicy,
    Template,
    TemplateError,
    TemplateSyntaxError,
    Token,
    TokenKind,
    lex,
)
from ebbtide.argo.sets.templates.go_values import PLUMBING
from ebbtide.model.errors import EbbtideError
from ebbtide.model.objects import Obj

_BUDGET = ExecutionBudget(max_output_chars=MOST_CHARACTERS, max_iterations=MOST_ITEMS, max_template_depth=100)
_SANDBOX = SandboxPolicy.strict(
    allow_functions=FUNCTIONS | PLUMBING,
    allow_attributes=("Major", "Minor", "Patch", "Cert", "Key", "Raw"),
    allow_methods=("Prerelease", "Metadata", "Original", "Compare"),
    max_template_chars=MOST_CHARACTERS,
    default_budget=_BUDGET,
)


def compiled(source: str, where: str, missing_key: str, warnings: list[str]) -> Callable[[Obj], str]:
    try:
        tokens = list(lex(source))
        mode: MissingKeyMode = "error" if missing_key == "error" else "default"
        called = {token.value for token in tokens if token.kind is TokenKind.IDENTIFIER}
        # gotpl copies its table of functions for each render, so the table holds only those in use.
        functions = {name: FUNCTIONS[name] for name in called & FUNCTIONS.keys()} | PLUMBING
        template = Template(_plumbed(source, tokens), functions=functions, missing_key=mode, sandbox=_SANDBOX)
    except TemplateError as error:
        raise _failure(error, source, where) from None
    if changeable := CHANGEABLE & called:
        warnings.append(f"{where} uses {min(changeable)}, so its Applications may change on every pass")

    def render(parameters: Obj) -> str:
        try:
            return str(as_utf8(template.render(parameters)))
        except TemplateError as error:
            if isinstance(error.__cause__, MemoryError):
                raise MemoryError from None
            raise _failure(error, source, where) from None

    return render


def _plumbed(source: str, tokens: list[Token]) -> str:
    """gotpl drops a missing value that is piped, and takes no field of a null in brackets. Go does both."""
    data, pieces, done = source.encode(), [], 0
    for token, following in pairwise(tokens):
        if token.kind is TokenKind.PIPE:
            added = b"| _nil_if_missing "
        elif token.kind is TokenKind.RIGHT_PAREN and following.kind is TokenKind.FIELD:
            added = b" | _missing_if_nil"
        else:
            continue
        pieces += [data[done : token.start], added]
        done = token.start
    return b"".join([*pieces, data[done:]]).decode()


def _failure(error: Any, source: str, where: str) -> EbbtideError:
    if isinstance(error, TemplateSyntaxError):
        message = re.sub(r"^template:\d+:\d+: ", "", str(error))
    else:
        message = error.message.replace("missing key or attribute", "there is no key")
        message = re.sub(r"\w+ (.*) is not allowed", r"\1 is not a field of this value", message)
    line = f", line {error.line}" if error.line and "\n" in source.rstrip() else ""
    return EbbtideError(f"{where}{line}: {message}")
