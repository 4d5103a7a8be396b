"""What the sandbox's node runs for Argo CD's images: it becomes the real program that the container names."""

import json
import os
import socket
import sys
import time
from pathlib import Path


def main(recipes, program, *_):
    command, environment, address = json.loads(Path(recipes).read_text())[Path(program).name]
    server = os.getpid()
    if os.fork() == 0:
        announce(server, address)
    else:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        os.execve(command[0], command, os.environ | environment)


def announce(server, address):
    """The node takes a line of output as a passed readiness probe."""
    host, _, port = address.partition(":")
    while os.getppid() == server:
        with socket.socket() as probe:
            if probe.connect_ex((host, int(port))) == 0:
                print("up", flush=True)
                return
        time.sleep(0.1)


if __name__ == "__main__":
    main(*sys.argv[1:])
