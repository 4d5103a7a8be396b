"""Following a guide: typing its commands into one shell, and holding their output against what it shows."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass, field

_END = "\x1eexit "
# How long something took, and whether a wait was long enough to be mentioned, differ from run to run.
_DURATION = re.compile(r"\b\d+(\.\d+)? (s|min)\b")
_PASSING = ("waiting ", "ready ", "wait ")


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)

    @property
    def fails(self):
        return any(re.search(r"\b[Ee]rror(:| from)", line) for line in self.shown)

    def mismatch(self, code, output):
        """What is wrong with that outcome, or the empty string. Steps that run together end in any order."""
        shown, real = (
            [_DURATION.sub("N", line).rstrip() for line in lines if line.strip()]
            for lines in (self.shown, output.splitlines())
        )

        def fits(line, other):
            return other.startswith(line.removesuffix(" ...")) if line.endswith(" ...") else other == line

        lacking = [line for line in shown if line != "..." and not any(fits(line, other) for other in real)]
        unshown = [o for o in real if not o.startswith(_PASSING) and not any(fits(line, o) for line in shown)]
        if lacking or (unshown and "..." not in shown) or bool(code) != self.fails:
            return f"$ {self.command}\nexited {code}, lacked {lacking}, and printed:\n{output}"
        return ""


def steps_in(page):
    """Those of its `console` blocks."""
    steps, in_document = [], False
    for block in re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.splitlines():
            if in_document:
                steps[-1].command += f"\n{line}"
                in_document = line != "EOF"
            elif line.startswith("$ "):
                steps.append(Step(line[2:]))
                in_document = line.endswith("<<EOF")
            else:
                steps[-1].shown.append(line)
    return steps


class Shell:
    def __init__(self, folder):
        pipe = subprocess.PIPE
        self._bash = subprocess.Popen(
            ["bash"],
            cwd=folder,
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def run(self, command):
        """Its exit code and output."""
        print(f'{{ {command}\n}} </dev/null; echo "{_END}$?"', file=self._bash.stdin, flush=True)
        output = ""
        while _END not in (line := self._bash.stdout.readline()):
            assert line, f"the shell ended:\n{output}"
            output += line
        last, _, code = line.partition(_END)
        return int(code), output + last

    def close(self):
        os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()
