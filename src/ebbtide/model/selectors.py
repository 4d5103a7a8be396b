"""Label selectors."""

from collections.abc import Iterator
from typing import Any

from ebbtide.model.objects import Obj, table, tables, text, texts

SELECTOR_SHAPE = {"matchLabels": dict, "matchExpressions": [{"key": str, "operator": str, "values": [str]}]}

_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


def has_labels(labels: Obj, wanted: Obj) -> bool:
    return all(key in labels and labels[key] == value for key, value in wanted.items())


def selects(selector: Any, labels: Obj) -> bool:
    """Whether a LabelSelector matches. An empty one matches everything."""
    return has_labels(labels, table(selector, "matchLabels")) and all(
        _holds(expression, labels) for expression in tables(selector, "matchExpressions")
    )


def _holds(expression: Obj, labels: Obj) -> bool:
    key, values = text(expression, "key"), texts(expression, "values")
    match text(expression, "operator"):
        case "In":
            return labels.get(key) in values
        case "NotIn":
            return labels.get(key) not in values
        case "Exists":
            return key in labels
        case "DoesNotExist":
            return key not in labels
    return False


def selector_problems(parent: Obj) -> Iterator[str]:
    """What is wrong with the parent's `selector`. A faulty selector would silently match nothing."""
    for key, value in table(parent, "selector.matchLabels").items():
        if not isinstance(value, str):
            yield f"selector.matchLabels.{key} must be text; put it in quotes"
    for index, expression in enumerate(tables(parent, "selector.matchExpressions")):
        where, operator = f"selector.matchExpressions[{index}]", text(expression, "operator")
        if not text(expression, "key"):
            yield f"{where}.key is required"
        if operator not in _TAKES_VALUES:
            yield f"{where}.operator must be one of {', '.join(_TAKES_VALUES)}"
        elif _TAKES_VALUES[operator] != bool(texts(expression, "values")):
            yield f"{where}.values must {'not ' * _TAKES_VALUES[operator]}be empty with {operator}"
