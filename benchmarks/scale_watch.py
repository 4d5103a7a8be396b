"""Knowing at once when Applications are ready or gone, at a cost that does not grow with their number."""

import asyncio
import threading
from contextlib import suppress

from ebbtide.argo.application import RESOURCE
from ebbtide.kube import Deleted, Listed, connect
from ebbtide.model.objects import text


class ApplicationWatch:
    """One watch, in a thread. An app is ready when it is Synced and Healthy, with no operation."""

    def __init__(self, kubeconfig, namespace):
        self.present = set()
        self.ready = {}  # By name, the revision.
        self._changed = threading.Condition()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._follow(kubeconfig, namespace))
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._task])
        self._thread.start()

    def close(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
        self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        self._loop.close()

    def wait(self, predicate, seconds):
        """Whether it came true in time. It is asked at each event, so it must be cheap."""
        assert self._thread.is_alive(), "the watch has failed"
        with self._changed:
            return self._changed.wait_for(predicate, seconds)

    async def _follow(self, kubeconfig, namespace):
        with suppress(asyncio.CancelledError):
            async with connect(kubeconfig, user_agent="benchmark") as client:
                async for event in client.watch(RESOURCE, namespace):
                    with self._changed:
                        self._note(event)
                        self._changed.notify()

    def _note(self, event):
        if isinstance(event, Listed):
            self.present.clear()
            self.ready.clear()
        for app in event.objects if isinstance(event, Listed) else [event.obj]:
            name = app["metadata"]["name"]
            self.ready.pop(name, None)
            if isinstance(event, Deleted):
                self.present.discard(name)
                continue
            self.present.add(name)
            state = text(app, "status.sync.status"), text(app, "status.health.status")
            if state == ("Synced", "Healthy") and "operation" not in app:
                self.ready[name] = text(app, "status.sync.revision")
