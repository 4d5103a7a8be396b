"""The cluster on which a soak tells its stories."""

from contextlib import ExitStack, closing, contextmanager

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
            sandbox = self.enter_context(Sandbox(self._folders.mktemp("sandbox"), audit=True, lean=True))
            self._kube = self.enter_context(closing(Kube(sandbox)))
        try:
            yield self._kube
            self._kube.sandbox.check()
        except BaseException:
            self._kube = None
            self.close()
            raise
