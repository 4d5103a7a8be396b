"""The page's files, and a plan as one file that needs no other."""

import base64
import hashlib
import html
import json
import re
from datetime import UTC, datetime
from importlib.resources import files

import msgspec

from ebbtide.model.plan import Plan
from ebbtide.web.layout import drawing
from ebbtide.web.plans import picture_of, remarks_on

ASSETS = files("ebbtide.web") / "assets"

_MODULES = ("dom.js", "states.js", "graph.js", "panel.js", "board.js", "report.js")  # Each after its imports.
_LINKAGE = re.compile(r"^import .*;$|^export ", re.MULTILINE)


def plan_document(plan: Plan) -> str:
    style = _read("style.css")
    script = "\n".join(_LINKAGE.sub("", _read(name)) for name in _MODULES)
    title = f"Saved plan for {', '.join(plan.apps)}"
    shown = {
        "title": title,
        "saved": datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "hasWork": plan.has_changes,
        "drawing": drawing(picture_of(plan.steps, {})),
        "facts": {"Unchanged": str(plan.unchanged)} if plan.unchanged else {},
        "remarks": remarks_on(plan),
    }
    data = json.dumps(msgspec.to_builtins(shown)).replace("<", r"\u003c")  # No name can end the element.
    policy = f"default-src 'none'; base-uri 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{html.escape(title)}</title>
<style>{style}</style>
<body>
<noscript>This picture needs JavaScript.</noscript>
<script type="application/json" id="plan">{data}</script>
<script type="module">{script}</script>
</html>"""


def _read(name: str) -> str:
    return (ASSETS / name).read_text("utf-8")


def _digest(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"
