"""JSON values as kubectl reads them."""

import json
import re
from typing import Any, NoReturn

from ebbtide.model.errors import Origin
from ebbtide.sources import limits, scalars
from ebbtide.sources.allowance import Allowance

_TOKEN = re.compile(r'(?P<open>[\[{])|(?P<close>[\]}])|"(?:[^"\\]++|\\.)*+"?|[^\s,:"\[\]{}]++')
_HALF_PAIRS = re.compile("[\ud800-\udc7f\udd00-\udfff]")  # The surrogates between these stand for bytes.


class NotJson(Exception):
    """The text is not JSON, though it may yet be YAML."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(f"invalid JSON: {message}")
        self.offset = offset


def value_of(text: str) -> Any:
    return Reader(text.encode(errors="replace"), Allowance()).value_at(0, Origin("JSON"))[0]


class Reader:
    """The JSON values in some UTF-8. Offsets count bytes."""

    def __init__(self, source: bytes, allowance: Allowance) -> None:
        # Strings are decoded one by one afterwards. Decoded whole, one emoji would quadruple the text.
        self._text = source.decode("ascii", "surrogateescape")
        self._allowance = allowance
        # Each node but a first comes after one of these signs, so nearly all input needs no closer count.
        self._may_exceed = sum(map(source.count, b"[{,:")) >= allowance.nodes
        self._nodes = 0

    def value_at(self, start: int, origin: Origin) -> tuple[Any, int]:
        """The value that begins there, and where it ends. ValueError if it is JSON that cannot be used."""

        def constant(_: str) -> NoReturn:
            raise NotJson("NaN and Infinity are not numbers", start)

        if self._may_exceed and (nodes := self._count(start)) > self._allowance.nodes:
            self._allowance.spend(origin, nodes=nodes)
        decoder = json.JSONDecoder(parse_float=_float, parse_int=_integer, parse_constant=constant)
        try:
            value, end = decoder.raw_decode(self._text, start)
        except json.JSONDecodeError as error:
            message = error.msg.removesuffix(" at").removesuffix(" starting")
            raise NotJson(message[0].lower() + message[1:], error.pos) from None
        except RecursionError:
            raise ValueError(limits.TOO_DEEP) from None
        self._nodes = 1
        value = self._settled(value, 0)
        self._allowance.spend(origin, nodes=self._nodes)
        return value, end

    def _count(self, start: int) -> int:
        """The nodes of the value that begins there, as far as the allowance goes, without building any."""
        nodes, depth, most = 0, 0, self._allowance.nodes
        for token in _TOKEN.finditer(self._text, start):
            if token.lastgroup == "close":
                depth -= 1
            else:
                nodes += 1
                depth += token.lastgroup == "open"
            if not 0 < depth <= limits.MAX_DEPTH + 1 or nodes > most:
                break
        if depth > limits.MAX_DEPTH:
            raise ValueError(limits.TOO_DEEP)
        return nodes

    def _settled(self, value: Any, depth: int) -> Any:
        """Holds the value to the depth limit, counts its nodes and decodes its strings, in place."""
        if isinstance(value, str):
            return value if value.isascii() else _decoded(value)
        if not isinstance(value, (dict, list)):
            return value
        if depth >= limits.MAX_DEPTH:
            raise ValueError(limits.TOO_DEEP)
        if isinstance(value, list):
            self._nodes += len(value)
            for index, item in enumerate(value):
                value[index] = self._settled(item, depth + 1)
            return value
        self._nodes += 2 * len(value)
        for key, item in value.items():
            value[key] = self._settled(item, depth + 1)
        return value if all(map(str.isascii, value)) else {_decoded(k): v for k, v in value.items()}


def _decoded(text: str) -> str:
    """The text with its escaped bytes read as UTF-8, and half surrogate pairs replaced as Go does."""
    return _HALF_PAIRS.sub("\ufffd", text).encode(errors="surrogateescape").decode(errors="replace")


def _float(digits: str) -> scalars.Scalar:
    return scalars.as_value(float(digits))


def _integer(digits: str) -> scalars.Scalar:
    return scalars.as_value(int(digits) if len(digits) <= 20 else float(digits))
