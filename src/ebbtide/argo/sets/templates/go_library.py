"""All that is taken from gotpl. It is young and some of these names are private, so only this imports it."""

from collections.abc import Callable
from typing import Any

from gotpl import (
    ExecutionBudget,
    GoFormatSpec,
    MissingKeyMode,
    SandboxPolicy,
    Template,
    TemplateError,
    TemplateSyntaxError,
)
from gotpl.funcs.sprig import text_func_map
from gotpl.funcs.sprig.defaults import to_json, to_raw_json
from gotpl.parse.lexer import lex
from gotpl.parse.tokens import Token, TokenKind
from gotpl.runtime.gofmt import sprintf
from gotpl.runtime.values import INVALID, UNTYPED_NIL

__all__ = [
    "INVALID",
    "SPRIG",
    "UNTYPED_NIL",
    "ExecutionBudget",
    "GoFormatSpec",
    "MissingKeyMode",
    "SandboxPolicy",
    "Template",
    "TemplateError",
    "TemplateSyntaxError",
    "Token",
    "TokenKind",
    "lex",
    "sprintf",
    "to_json",
    "to_raw_json",
]

SPRIG: dict[str, Callable[..., Any]] = text_func_map()
