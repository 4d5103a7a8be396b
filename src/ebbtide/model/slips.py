"""What an editor, a merge or a paste leaves in a YAML file, and a parser's own message would not name."""

import re
from collections.abc import Sequence

# How a line that libyaml stumbles on, or one just before it, may begin, and what is then really wrong.
_CAUSES = (
    (r"<{7}|={7}|>{7}", "the file has a merge conflict"),
    (r"```", "remove the Markdown fence"),
    (r" *(// |/\* )", "neither YAML nor JSON has // or /* comments"),
    (r"[ -]*([\w./-]+:)?\xa0", "a no-break space stands where a plain space must"),
)


def slip_near(lines: Sequence[str], line: int) -> tuple[str, int] | None:
    """The likely cause of an error at that line, and its own line. Both count from 0."""
    for suspect in range(max(line - 2, 0), min(line + 1, len(lines))):
        for sign, cause in _CAUSES:
            if re.match(sign, lines[suspect]):
                return cause, suspect
    if line < len(lines) and re.match(r" *\t", lines[line]):
        return "a tab cannot indent; use spaces", line
    return None
