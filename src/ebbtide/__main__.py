"""Where the program starts."""

import os
import sys
from contextlib import suppress

from ebbtide import usage


def run(program: str = "") -> None:
    program = program or os.path.basename(sys.argv[0])  # noqa: PTH119 (pathlib is slow to import)
    if len(sys.argv) == 2 and sys.argv[1] in usage.HELP_FLAGS and sys.stdout:
        with suppress(BrokenPipeError):
            os.write(1, f"{usage.page(program)}\n".encode(errors="replace"))
    else:
        # A controller may also have been made a subreaper. Other commands are spared the import.
        if os.getpid() == 1 or "controller" in sys.argv:
            from ebbtide.reaper import fork_if_init

            fork_if_init()
        from ebbtide.cli import main

        main(prog_name=program)


if __name__ == "__main__":
    run("ebbtide")
