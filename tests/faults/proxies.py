"""Proxies between Ebbtide and the API server, each with its own way of going wrong."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import contextmanager
from itertools import chain
from urllib.parse import urlsplit

from support.audit import QUESTIONS
from support.servers import is_watch

from .relay import Relay


class HangUp(ConnectionError):
    """Ends the client's connection, with no further word."""


def is_write(handler):
    """Whether it would store something. A Lease's renewals are left out, since time decides their number."""
    renewal = handler.command == "PUT" and "/leases/" in handler.path
    idle = "dryRun=" in handler.path or any(group in handler.path.split("/") for group in QUESTIONS)
    return handler.command != "GET" and not (renewal or idle)


class Witness(Relay):
    """Lets writes through one at a time, and notes those that took effect."""

    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.writes = []
        self.fired = Counter()
        self.process = None  # Whose requests these are.
        self.has_asked = self.wants_to_write = False
        self.may_write = threading.Event()
        self.may_write.set()
        self._turn = threading.Lock()

    def forward(self, handler, body):
        self.has_asked = True
        if not is_write(handler):
            return super().forward(handler, body)
        self.wants_to_write = True
        self.may_write.wait(60)
        with self._turn:
            self.before_write(handler)
            response = super().forward(handler, body)
            if response.status < 300:
                self.writes.append((time.monotonic(), handler.command, urlsplit(handler.path).path))
                self.after_write(handler)
            return response

    def before_write(self, handler):
        pass

    def after_write(self, handler):
        pass


class Killer(Witness):
    """Kills the process when so many writes have taken effect, before it hears of the last.

    `counts(path)` chooses the writes that are counted.
    """

    def __init__(self, sandbox, point, counts=bool):
        super().__init__(sandbox)
        self._point, self._counts = point, counts

    def before_write(self, handler):
        if self.fired:
            raise HangUp

    def after_write(self, handler):
        if sum(self._counts(path) for *_, path in self.writes) == self._point:
            self.fired["kill"] += 1
            self.process.kill()
            print(f"Killed after write {self._point}:", *self.writes[-1][1:])
            raise HangUp


class Restarter(Witness):
    """Kills the API server when so many writes have taken effect, and starts it again.

    Kubernetes' own controllers restart too, as they do on losing their Lease. Otherwise their watches back
    off further with each outage, and they make ReplicaSets from stale caches.
    """

    def __init__(self, sandbox, point):
        super().__init__(sandbox)
        self._sandbox, self._point = sandbox, point
        self._revival = threading.Thread(target=self._revive)

    @contextmanager
    def serving(self, folder):
        try:
            with super().serving(folder) as path:
                yield path
        finally:
            if self.fired:
                self._revival.join()

    def _revive(self):
        self._sandbox._start("kube-apiserver")
        self._sandbox._await("kube-apiserver", lambda: self._sandbox._exists("/readyz"))
        self._sandbox._start("kube-controller-manager")

    def after_write(self, handler):
        if len(self.writes) == self._point:
            self.fired["restart"] += 1
            self._sandbox._processes.stop("kube-controller-manager")
            self._sandbox._processes.stop("kube-apiserver")
            self._revival.start()
            raise HangUp


class Storm(Witness):
    """Passing faults, dealt from shuffled packs so that each kind comes up whatever the seed.

    No request meets two in a row, so Ebbtide has to outlast them all.
    """

    secure = True  # No token is sent without TLS.
    PACKS = {  # noqa: RUF012
        "read": ["429", "500", "503", "lost request", "lost reply", *[None] * 20],
        "write": ["429", "500", "500 after the write", "lost request", "lost reply to a write", None, None],
        "watch": ["dropped watch", "expired watch", None, None],
    }
    KINDS = frozenset({"expired token", *filter(None, (kind for pack in PACKS.values() for kind in pack))})

    def __init__(self, sandbox, rng, dealt):
        """`dealt` holds what is left of each pack, from one proxy to the next."""
        super().__init__(sandbox)
        self._rng, self._dealt = rng, dealt
        self._dealing = threading.Lock()
        self._spared = set()
        self._valid, self._uses_left = "first", rng.randrange(1, 12)

    @classmethod
    def series(cls, sandbox, seed):
        rng, dealt = random.Random(seed), {}
        return lambda: cls(sandbox, rng, dealt)

    @contextmanager
    def serving(self, folder):
        """The token comes from a file or from a plugin."""
        self._token_file = folder / "token"
        self._token_file.write_text(self._valid)
        version = "client.authentication.k8s.io/v1"
        answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}})
        arguments = ["-c", 'printf "$0" "$(cat "$1")"', answer, str(self._token_file)]
        plugin = {"apiVersion": version, "command": "sh", "args": arguments, "interactiveMode": "Never"}
        with super().serving(folder) as path:
            config = json.loads(path.read_text())
            users = [{"tokenFile": str(self._token_file)}, {"exec": plugin}]
            config["users"][0]["user"] = self._rng.choice(users)
            path.write_text(json.dumps(config))
            yield path

    def respond(self, handler, body):
        if not self._admits(handler.headers["Authorization"]):
            self.fired["expired token"] += 1
            return _refuse(handler, 401, "Unauthorized", "Unauthorized")
        fault = self._deal("read" if handler.command == "GET" else "write", handler)
        if fault in ("lost reply", "lost reply to a write", "500 after the write") and not is_watch(handler):
            self.forward(handler, body)
        match fault:
            case None:
                return super().respond(handler, body)
            case "429":
                return _refuse(handler, 429, "TooManyRequests", "Too many requests", {"Retry-After": "0"})
            case "500":
                return _refuse(handler, 500, "", "etcdserver: leader changed")
            case "500 after the write":
                return _refuse(handler, 500, "", "etcdserver: request timed out")
            case "503":
                return _refuse(handler, 503, "ServiceUnavailable", "the server is shutting down")
        raise HangUp

    def events(self, handler, lines):
        """A fault falls on the watch's start, or on an event, which is lost with it."""
        for line in chain([b"\n"], lines):
            match self._deal("watch", handler):
                case "dropped watch":
                    yield line[: len(line) // 2 + 1]
                    raise HangUp
                case "expired watch":
                    gone = _status(410, "Expired", "too old resource version")
                    yield json.dumps({"type": "ERROR", "object": gone}).encode() + b"\n"
                    return
            yield line

    def _admits(self, authorization):
        with self._dealing:
            self._uses_left -= 1
            if self._uses_left == 0:
                self._valid = "second"
                fresh = self._token_file.with_suffix(".new")
                fresh.write_text(self._valid)
                fresh.replace(self._token_file)
            return authorization == f"Bearer {self._valid}"

    def _deal(self, pack, handler):
        request = pack, handler.command, urlsplit(handler.path).path
        with self._dealing:
            if request in self._spared:
                self._spared.remove(request)
                return None
            cards = self.PACKS[pack]
            self._dealt[pack] = self._dealt.get(pack) or self._rng.sample(cards, len(cards))
            if fault := self._dealt[pack].pop():
                self._spared.add(request)
                self.fired[fault] += 1
                print(f"{fault}:", *request[1:])
            return fault


def _status(code, reason, message):
    failure = {"kind": "Status", "apiVersion": "v1", "status": "Failure"}
    return failure | {"code": code, "reason": reason, "message": message}


def _refuse(handler, code, reason, message, headers=None):
    handler.reply(code, json.dumps(_status(code, reason, message)).encode(), headers=headers)
