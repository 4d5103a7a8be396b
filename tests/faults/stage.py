"""The cluster on which a soak tells its stories."""

import os
from contextlib import ExitStack, closing, contextmanager
from unittest.mock import patch

from ebbtide.sandbox import Sandbox
from support.kube import Kube


class Stage(ExitStack):
    """Stories take turns on one cluster, since each leaves it empty. One that fails has it replaced."""

    def __init__(self, folders):
        super().__init__()
        self._folders, self._kube = folders, None

    @contextmanager
    def in_use(self):
        """Gives a client."""
        if self._kube is None:
            # Workers fill the cores already, and Go's idle threads would only spin.
            with patch.dict(os.environ, GOMAXPROCS="1"):
                folder = self._folders.mktemp("sandbox")
                sandbox = self.enter_context(Sandbox(folder, audit="writes", lean=True))
            self._kube = self.enter_context(closing(Kube(sandbox)))
        try:
            yield self._kube
            self._kube.sandbox.check()
        except BaseException:
            self._kube = None
            self.close()
            raise
