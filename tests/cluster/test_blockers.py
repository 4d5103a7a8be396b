"""A wait for health names its blocker: in progress output, the time-out, status, why and the controller."""

from support.changing import edited, marked
from support.kube import EBBTIDE
from support.objects import claim, deployment, job, manifest, secret
from support.trial import finish, read_until


def database(namespace, version, **node):
    found = deployment(namespace, "db", kind="StatefulSet", image=f"example.com/db:{version}", **node)
    return [edited(found, {"spec.replicas": 2})]


def test_a_mended_stateful_set_says_which_pod_to_delete_and_then_rolls_out(trial, ebbtide, kube, namespace):
    trial.sync(database(namespace, 1))
    trial.sync(database(namespace, 2, fail=True), "--no-wait")
    kube.wait_until(lambda: "keeps crashing" in trial.run("status", code=None).out)

    syncing = trial.start("sync", trial.source(database(namespace, 3)))
    assert f"Pod/{namespace}/db-1 is on an old revision" in read_until(syncing, "delete that Pod")
    assert "delete that Pod" in trial.run("status", code=None).out
    assert "kubectl delete pod/db-1" in ebbtide("why", "statefulset/db", "-n", namespace).out

    kube.delete("Pod", namespace, "db-1")
    finish(syncing)


def test_a_time_out_and_status_name_each_kind_of_blocker(trial, kube, namespace):
    blocked = {
        "keeps crashing": deployment(namespace, "crash", fail=True),
        "cannot pull the image": deployment(namespace, "image", image="ebbtide.dev/samples/absent"),
        '"absent" not found': deployment(namespace, "config", kind="DaemonSet", config_maps=["absent"]),
        f"Claim/{namespace}/data is not bound": deployment(namespace, "disk", claims=["data"]),
        "cannot create Pods": deployment(namespace, "account", kind="StatefulSet", account="absent"),
        "is running but not ready": deployment(namespace, "probe", never_ready=True),
        "is still running": job(namespace, "slow", complete_after=600),
    }
    manifests = [*blocked.values(), claim(namespace, "data", "absent")]

    def names_all(text):
        lines = text.splitlines()
        return all(
            any(f"/{obj['metadata']['name']}" in line and words in line for line in lines)
            for words, obj in blocked.items()
        )

    trial.sync(manifests, "--no-wait")
    kube.wait_until(lambda: names_all(trial.run("status", code=None).out))
    timed_out = trial.sync(manifests, "--timeout=3", code=1)
    assert names_all(timed_out.err), timed_out


def test_a_failed_job_names_its_pod(trial, namespace):
    failed = trial.sync([job(namespace, "migrate", fail=True)], code=1)
    assert f"Pod/{namespace}/migrate-" in failed.err and "exited with code 1" in failed.err


def test_a_healthy_sync_and_its_status_read_no_pods_or_events(trial, kube, namespace):
    mark = kube.mark()
    trial.sync([deployment(namespace, "web", ready_after=1)])
    trial.run("status")
    read = {request.resource for request in kube.requests(mark, agent=EBBTIDE)}
    assert "deployments" in read and read.isdisjoint({"pods", "events", "replicasets"})


def test_stalled_waits_share_their_watches_and_hide_secrets(trial, kube, namespace):
    password = "correct-horse-battery"
    trial.arrange(secret(namespace, "other", password=password))
    mark = kube.mark()
    manifests = [deployment(namespace, name, config_maps=[password]) for name in "abc"]

    timed_out = trial.sync(manifests, "--timeout=8", code=1)

    assert timed_out.out.count("cannot start") == 3 and password not in timed_out.text
    lists = [r for r in kube.requests(mark, agent=EBBTIDE) if (r.verb, r.resource) == ("list", "pods")]
    assert len(lists) <= 1


def test_an_operation_says_that_quota_refuses_the_pods(controller, repository, kube, namespace):
    kube.apply([manifest("v1", "ResourceQuota", namespace, "none", spec={"hard": {"pods": "0"}})])
    kube.wait_until(lambda: kube.get("ResourceQuota", namespace, "none").get("status"))
    later = marked(deployment(namespace, "web"), wave=1)
    repository.commit({"app.yaml": [*database(namespace, 1), later]})
    name = controller.deploy(repository, namespace)

    def message():
        return controller.status(name).get("operationState", {}).get("message", "")

    controller.wait_until(name, lambda: "exceeded quota: none" in message())
    assert "cannot create Pods" in message()
