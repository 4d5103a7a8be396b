"""Config management plugins, each run by a real argocd-cmp-server beside a real repo server."""

import json
import os
import socket
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from ebbtide.sandbox.processes import Processes
from support.waiting import wait_until

# Prints the source's *.tpl files, with the app's GREETING variable in place of that word.
GREETER = 'for file in *.tpl; do echo ---; sed "s/GREETING/${ARGOCD_ENV_GREETING:-hello}/g" "$file"; done'


@contextmanager
def running_plugin(parts, name, script=GREETER, *, discover=None):
    """`parts` is a sandbox's `argocd`, or any `Parts`. `script` is a shell's, and prints the manifests.

    A source names the plugin by `plugin: {name: NAME}`. With `discover`, a file name such as "./*.tpl", the
    plugin also takes each source that has such a file and states no type.
    """
    environment = parts.environment("argocd-cmp-server")
    sockets = Path(environment["ARGOCD_PLUGINSOCKFILEPATH"])
    spec = {"generate": {"command": ["sh", "-c", script]}}
    spec |= {"discover": {"fileName": discover}} if discover else {}
    plugin = {"apiVersion": "argoproj.io/v1alpha1", "kind": "ConfigManagementPlugin", "spec": spec}
    with tempfile.TemporaryDirectory(prefix="cmp-") as temporary:
        folder = Path(temporary)
        (folder / "plugin.yaml").write_text(json.dumps(plugin | {"metadata": {"name": name}}))
        environment |= {"TMPDIR": temporary}
        assert len(os.fsencode(sockets / f"{name}.sock")) < 108, f"the repo server cannot dial into {sockets}"
        with closing(Processes(folder, folder)) as processes:
            processes.start(name, [parts.program, f"--config-dir-path={folder}"], environment)
            wait_until(lambda: processes.check() or _listens(sockets / f"{name}.sock"), f"the plugin {name}")
            try:
                yield
            finally:
                (sockets / f"{name}.sock").unlink(missing_ok=True)


def _listens(path):
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
