"""Every stored format must open, whole, for ever. Add a sample for each, and never edit an old one."""

import base64
import gzip
import json

import msgspec
import pytest

from ebbtide.engine.records import decode
from ebbtide.model import kinds
from ebbtide.model.errors import EbbtideError

FORMAT_1 = {
    "objects": [[["apps", "Deployment"], "shop", "web"], [["", "Namespace"], "", "shop"]],
    "leftovers": [[["", "ConfigMap"], "shop", "old"]],
    "options": ["ConfigGC=true"],
    "rules": [{"objects": {"kind": "A"}, "needs": {"kind": "B", "nameFrom": "spec.b"}, "orderOnly": True}],
    "deleteHooks": [{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "drain"}}],
    "rewrites": {"apps/Deployment:shop/web": ["0123456789ab"]},
    "helmHooks": "0123456789abcdef",
    "operation": "sync",
    "revision": "fedcba9876543210",
    "leaving": {"6f1c1c1e-0000-4000-8000-000000000000": 2},
    "hookSuffix": "a1b2c3",
    "startedHooks": ["PreDelete 7a2d2d2f-0000-4000-8000-000000000000"],
    "finishedHooks": ["PreDelete"],
    "stopped": [[[["apps", "Deployment"], "shop", "web"], 3]],
    "replaced": [
        {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}, "data": {"k": "c2VjcmV0"}}
    ],
}


def secret(packed, version="1"):
    metadata = {
        "name": "ebbtide.app.shop",
        "namespace": "shop",
        "annotations": {"ebbtide.dev/format": version},
    }
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "data": {"record": base64.b64encode(packed).decode()},
    }


def test_format_1_opens_whole():
    record = decode(secret(gzip.compress(json.dumps(FORMAT_1).encode())))
    assert record.objects[0] == kinds.DEPLOYMENT.ref("shop", "web")
    assert json.loads(msgspec.json.encode(record)) == FORMAT_1
    assert "c2VjcmV0" not in repr(record)


def test_the_fields_that_format_1_has_gained_open_whole():
    stored = {
        "jobRuns": {"batch/Job:shop/seed": {"uid": "u1", "digest": "0123456789abcdef", "outcome": "failed"}},
        "selectors": {"/Service:shop/web": ["spec.selector app"]},
        "attempt": "fedcba9876543210",
        "settling": ["u3"],
        "hookRuns": {"a1b2c3 PreSync batch/Job:shop/migrate": {"uid": "u2", "outcome": "succeeded"}},
    }
    assert (
        json.loads(msgspec.json.encode(decode(secret(gzip.compress(json.dumps(stored).encode()))))) == stored
    )


@pytest.mark.parametrize(
    "packed",
    [b"", b"not gzip", gzip.compress(b'{"objects": 1}', mtime=0), gzip.compress(b"{}" * 9, mtime=0)[:12]],
)
def test_a_damaged_record_is_an_error_and_never_an_empty_app(packed):
    with pytest.raises(EbbtideError, match="damaged"):
        decode(secret(packed))


def test_a_later_format_is_refused():
    with pytest.raises(EbbtideError, match="upgrade"):
        decode(secret(gzip.compress(b"{}"), "2"))
