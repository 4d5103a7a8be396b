"""Running `ebbtide lint` in this process, on files that a test writes."""

import atexit
import json
import select
import socket

import yaml
from click.testing import CliRunner

from ebbtide.cli import main
from support.objects import claim, deployment
from support.planning import annotated

WAVE = "argocd.argoproj.io/sync-wave"

# Every address in these tests leads here, and lint must never call.
_LISTENER = socket.create_server(("127.0.0.1", 0))
atexit.register(_LISTENER.close)
HOST = f"127.0.0.1:{_LISTENER.getsockname()[1]}"


def without_port(value):
    """For a test's id, which must be the same in every process."""
    return str(value).replace(HOST, "HOST")


def run(*arguments, code=None, stdin=None):
    result = CliRunner().invoke(main, ["lint", *map(str, arguments)], input=stdin, catch_exceptions=False)
    assert not select.select([_LISTENER], [], [], 0)[0], "lint used the network"
    assert code is None or result.exit_code == code, result.output
    return result


def report(source, *flags):
    """The JSON report. The exit code must agree with it."""
    result = run("-f", source, "-o", "json", *flags)
    assert result.stdout, result.output
    found = json.loads(result.stdout)
    assert result.exit_code == bool(found["errors"])
    return found


def brief(found):
    """Each finding that is not silenced, as "severity rule Kind/name Kind/name"."""
    return sorted(
        " ".join(
            [each["severity"], each["rule"]]
            + [f"{obj['kind']}/{obj['name']}" for obj in (each["object"], each["other"]) if obj]
        )
        for each in found["findings"]
        if not each["silenced"]
    )


def written(found, how="written"):
    return {f"{each['object']['kind']}/{each['object']['name']}": each["wave"] for each in found["fix"][how]}


def save(path, *manifests):
    """Each argument is an object, or a list of them."""
    path.parent.mkdir(parents=True, exist_ok=True)
    objects = [obj for each in manifests for obj in (each if isinstance(each, list) else [each])]
    path.write_text(yaml.dump_all(json.loads(json.dumps(objects)), Dumper=yaml.CSafeDumper, sort_keys=False))
    return path


def wave(number, manifests):
    if isinstance(manifests, list):
        return [wave(number, each) for each in manifests]
    return annotated(manifests, sync_wave=number)


def stateful_set(namespace, name, class_name, **spec):
    """With a template for one claim."""
    made = deployment(namespace, name, kind="StatefulSet")
    template = {"metadata": {"name": "data"}, "spec": claim("", "data", class_name)["spec"]}
    made["spec"] |= {"serviceName": name, "volumeClaimTemplates": [template], **spec}
    return made
