"""Seeded histories of commits and syncs leave the same objects, order and status under both tools."""

import random

import pytest

from parity.app import annotated, marked
from parity.scenarios import agreed
from parity.statuses import comparable_status
from support.objects import RBAC, config_map, deployment, job, manifest, rule, secret, service, template

QUICK, THOROUGH = range(3), range(3, 60)
OPTIONS = (
    "ServerSideApply=true",
    "ServerSideApply=false",
    "Replace=true",
    "PruneLast=true",
    "ApplyOutOfSyncOnly=true",
    "Validate=false",
    "PrunePropagationPolicy=background",
    "RespectIgnoreDifferences=true",
    "CreateNamespace=true",
)


def cron_job(name, version):
    pods = template(name, image=f"example.com/task:{version}")
    pods["spec"]["restartPolicy"] = "Never"
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": pods}}}
    return manifest("batch/v1", "CronJob", "", name, spec=spec)


BUILDERS = {
    "config": lambda name, version: config_map("", name, **{f"key{version}": "value"}),
    "secret": lambda name, version: secret("", name, key=f"value-{version}"),
    "service": lambda name, version: service("", name, 80 + version),
    "web": lambda name, version: deployment("", name, image=f"example.com/web:{version}"),
    "cron": cron_job,
    "role": lambda name, version: manifest(
        f"{RBAC}/v1", "Role", "", name, rules=[rule("", "pods", ("get", "list", "watch")[version])]
    ),
    "account": lambda name, version: annotated(
        manifest("v1", "ServiceAccount", "", name),
        {f"link.argocd.argoproj.io/{version}": f"https://example.com/{name}/{version}"},
    ),
}


def history(seed):
    """Three commits, each with the sync that follows it."""
    draw = random.Random(seed)
    options = draw.sample(OPTIONS, draw.choice((0, 1, 2)))
    if {"ServerSideApply=true", "ServerSideApply=false"} <= set(options):
        options.pop()
    waves = draw.choice(((0,), (0,), (0, 1), (-1, 0, 2)))
    marks = ({}, {}, {}, {}, {"sync_options": "Prune=false"}, {"compare_options": "IgnoreExtraneous"})
    objects = {
        f"{kind}-{number}": (BUILDERS[kind], {"sync_wave": draw.choice(waves), **draw.choice(marks)})
        for number, kind in enumerate(draw.choices(list(BUILDERS), k=6))
    }
    hooks = [
        marked(
            draw.choice((job, config_map))("", f"hook-{phase.lower()}"),
            hook=phase,
            sync_wave=draw.choice(waves),
            hook_delete_policy=draw.choice(("BeforeHookCreation", "HookSucceeded")),
        )
        for phase in draw.sample(("PreSync", "Sync", "PostSync"), draw.choice((0, 0, 1, 2)))
    ]
    for commit in range(3):
        present = draw.sample(sorted(objects), draw.randint(3, 5))
        manifests = [
            marked(build(name, draw.randint(0, commit)), **annotations)
            for name, (build, annotations) in objects.items()
            if name in present
        ]
        chosen = {"kind": manifests[0]["kind"], "name": manifests[0]["metadata"]["name"]}
        chosen |= {"group": group} if (group := manifests[0]["apiVersion"].rpartition("/")[0]) else {}
        ways = ({}, {}, {}, {}, {"dryRun": True}, {"syncStrategy": {"apply": {}}}, {"resources": [chosen]})
        sync = {
            "prune": draw.random() < 0.7,
            "syncOptions": options,
            **draw.choice(ways if commit else ways[:1]),
        }
        yield [*manifests, *hooks], {key: value for key, value in sync.items() if value}


def position(obj):
    notes = obj["metadata"]["annotations"]
    phase = ("PreSync", "Sync", "PostSync").index(notes.get("argocd.argoproj.io/hook", "Sync"))
    return phase, int(notes["argocd.argoproj.io/sync-wave"])


def at_rest(app):
    """Once each Deployment has only its newest Pod, so that images and health have stopped changing."""
    images = {
        d["spec"]["template"]["spec"]["containers"][0]["image"] for d in app.kube.list("Deployment", app.name)
    }
    pods = [pod for pod in app.kube.list("Pod", app.name) if pod["spec"]["restartPolicy"] == "Always"]
    running = {pod["spec"]["containers"][0]["image"] for pod in pods}
    if images != running:
        return False
    status = app.refresh()
    shown = {image for image in status.get("summary", {}).get("images", ()) if "web" in image}
    return shown == running and status["health"]["status"] != "Progressing"


@pytest.mark.parametrize("case", [*QUICK, *(pytest.param(s, marks=pytest.mark.thorough) for s in THOROUGH)])
@agreed()
def test_a_seeded_history(app, case):
    seen = {}
    for number, (manifests, sync) in enumerate(history(case)):
        assert app.sync(manifests, **sync) == "Succeeded", app.state
        app.wait(lambda: at_rest(app))
        seen[number] = {"objects": app.objects(), "status": comparable_status(app)}
        if number == 0:
            positions = {obj["metadata"]["name"]: position(obj) for obj in manifests}
            seen["order"] = [positions[name] for name in app.written()]
            assert len(seen["order"]) == len(manifests)
    return seen
