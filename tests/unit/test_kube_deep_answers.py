"""JSON that is nested deeper than Python decodes gives an error, wherever it comes from."""

import pytest

from ebbtide.kube import Credentials, Timing
from ebbtide.kube.failures import reply_error
from ebbtide.kube.listing import Selection, as_it_is
from ebbtide.kube.plugin import _read_grant
from ebbtide.kube.transport import Transport
from ebbtide.kube.watch import Watch
from ebbtide.model.errors import ClusterError
from ebbtide.model.resources import LEASES

DEEP = b'{"type": "ADDED", "object": {"a": ' + b"[" * 100_000


def test_in_a_refusal():
    assert reply_error(500, DEEP, "server").code == 500


def test_from_a_plugin():
    with pytest.raises(ClusterError, match="did not print an ExecCredential"):
        _read_grant(DEEP, None, "the plugin")


def test_in_a_watch():
    transport = Transport(Credentials(server="https://127.0.0.1:1"), "tests", Timing())
    with pytest.raises(ClusterError, match="leases is nested too deeply"):
        Watch(transport, Selection(LEASES, "", False, "", ""), as_it_is)._read(DEEP)
