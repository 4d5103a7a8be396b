"""Secret values appear in no output, whoever echoes them."""

import json
from base64 import b64encode

from support.kube import EBBTIDE, KubeError
from support.objects import config_map, job, manifest, secret
from support.trial import annotated, named

OLD, NEW = "old-hunter2-value", "new-hunter3-value"


def encoded(value):
    return b64encode(value.encode()).decode()


def assert_hidden(results, *values):
    for result in results:
        assert not any(value in result.text or encoded(value) in result.text for value in values), result


def test_adopting_changing_and_deleting_a_secret_shows_no_value(kube, trial):
    old, new = (
        secret(trial.name, "login", password=OLD, dropped=OLD),
        secret(trial.name, "login", password=NEW),
    )
    applied = annotated(old, "kubectl.kubernetes.io/last-applied-configuration", json.dumps(old))
    kube.create(applied, manager="kubectl-client-side-apply")
    source = trial.source([new])

    results = [trial.run("plan", source, "-o", output) for output in ("text", "json")]
    assert all("password" in result.out for result in results)
    results.append(trial.run("plan", source, "--offline", "-o", "json"))
    results.append(trial.run("sync", source, "-o", "json"))
    assert kube.get(new)["data"] == {"password": encoded(NEW)}
    results += [trial.run("status", "-o", "json"), trial.delete("-o", "json")]
    assert_hidden(results, OLD, NEW)


def test_a_malformed_secret_is_not_echoed(trial, tmp_path):
    numeric = secret(trial.name, "numeric", pin=918273645)
    unencoded = manifest("v1", "Secret", trial.name, "unencoded", data={"password": NEW})
    shapeless = manifest("v1", "Secret", trial.name, "shapeless", stringData=OLD)
    for obj in (numeric, unencoded, shapeless):
        result = trial.sync([obj], code=1)
        assert obj["metadata"]["name"] in result.err
        assert_hidden([result], "918273645", OLD, NEW)

    broken = f'apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData:\n  password: "{NEW}\n'
    assert_hidden([trial.run("sync", "-f", "-", stdin=broken, code=1)], NEW)


def test_what_admission_echoes_of_old_and_new_values_is_hidden(kube, trial):
    name, admission = trial.name, "admissionregistration.k8s.io/v1"
    old, new = secret(name, "login", password=OLD), secret(name, "login", password=NEW)
    trial.sync([old])
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "resourceNames": ["login"]}
    echo = "'echo ' + oldObject.data.password + (object == null ? '' : ' ' + object.data.password)"
    policy = {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}},
            "resourceRules": [rule | {"operations": ["UPDATE", "DELETE"]}],
        },
        "validations": [{"expression": "false", "messageExpression": echo}],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    guards = trial.arrange(
        manifest(admission, "ValidatingAdmissionPolicy", "", name, spec=policy),
        manifest(admission, "ValidatingAdmissionPolicyBinding", "", name, spec=binding),
    )

    def echoed():
        try:
            kube.apply(new, dry_run=True)
        except KubeError as error:
            return encoded(OLD) in error.message and encoded(NEW) in error.message
        return False

    kube.wait_until(echoed)
    try:
        results = [trial.sync([new], code=1), trial.sync([new], "-o", "json", code=1), trial.delete(code=1)]
        plan = trial.run("plan", trial.source([new]), code=None)
    finally:
        kube.discard(guards)
        kube.wait_until(lambda: not echoed())
    assert all(named(new) in result.err and "echo" in result.err for result in results), results
    assert_hidden([*results, plan], OLD, NEW)


def test_a_diff_hides_old_and_new_values_that_other_objects_repeat(kube, trial):
    def shop(password):
        dsn = config_map(
            trial.name, "dsn", url=f"postgres://shop:{password}@db/a", debug=json.dumps(password == NEW)
        )
        return [secret(trial.name, "login", password=password, debug="true", user="postgres"), dsn]

    trial.sync(shop(OLD))
    results = [
        trial.run("plan", trial.source(shop(NEW)), "-o", output) for output in ("text", "json", "html")
    ]
    assert all("postgres://shop:(hidden)@db/a" in result.out for result in results)
    assert '+ data.debug: "true"' in results[0].out
    # The Secret has left the source, so nothing but the cluster knows its value.
    results.append(trial.run("plan", trial.source([config_map(trial.name, "dsn", url="none")]), "--prune"))
    results.append(trial.sync(shop(NEW), "-o", "json"))
    assert_hidden(results, OLD, NEW)

    mark = kube.mark()
    trial.sync(shop(NEW))
    lists = [
        each
        for each in kube.requests(mark, agent=EBBTIDE)
        if (each.verb, each.resource) == ("list", "secrets")
    ]
    assert len(lists) == 1


def test_values_under_the_wrong_field_are_not_echoed_by_the_server(trial):
    for field in ({"type": {"k": NEW, "pin": "q7z"}}, {"immutable": NEW}, {"type": {f"k:{NEW}": None}}):
        result = trial.sync([manifest("v1", "Secret", trial.name, "lost", **field)], code=1)
        assert next(iter(field)) in result.err
        assert_hidden([result], NEW, "q7z")


def test_what_a_controller_says_of_a_secret_in_no_source_is_hidden(kube, trial, ebbtide):
    kube.create(secret(trial.name, "by-hand", password=OLD))
    task = job(trial.name, "task")
    task["spec"]["managedBy"] = "example.com/by-hand"
    trial.sync([task], "--no-wait")
    said = {"status": "True", "reason": "Refused", "message": f"cannot log in with {OLD}"}
    status = {
        "startTime": "2020-01-01T00:00:00Z",
        "conditions": [said | {"type": t} for t in ("FailureTarget", "Failed")],
    }
    kube.patch(task, {"status": status}, subresource="status")

    results = [trial.sync([task], code=1), trial.sync([task], "-o", "json", code=1)]
    results += [trial.run("status", "-o", output, code=None) for output in ("text", "json")]
    results.append(ebbtide("list", "-n", trial.name, "-o", "json"))
    results += [
        ebbtide("why", "job/task", "-n", trial.name, "-o", output, code=None) for output in ("text", "json")
    ]
    assert all("cannot log in with (hidden)" in result.text for result in results), results
    assert_hidden(results, OLD)
