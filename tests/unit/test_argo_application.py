"""Applications, as Argo CD reads them."""

import pytest

from ebbtide.argo.application import AUTOMATED_RETRY, Application, Automated, retry_delay
from ebbtide.argo.values import duration
from ebbtide.model.options import Options

SOURCE = {"repoURL": "https://git.example.com/team/web.git", "path": "deploy"}


def app(annotations=None, metadata=None, **spec):
    base = {"source": SOURCE, "destination": {"name": "in-cluster", "namespace": "web"}}
    meta = {"name": "web", "namespace": "argocd", "annotations": annotations, **(metadata or {})}
    return Application({"metadata": meta, "spec": base | spec}, "argocd")


def test_a_plain_application_has_argo_cds_defaults():
    plain = app()
    assert (plain.problems, plain.warnings) == ([], [])
    assert (plain.instance, plain.project, plain.history_limit) == ("web", "default", 10)
    assert (plain.automated, plain.retry, plain.refresh) == (None, None, "")
    assert (plain.sources, plain.multi_source) == ([SOURCE], False)
    assert not (plain.cascades or plain.deleting or plain.managed or plain.skips_reconcile)
    assert app(metadata={"namespace": "team"}).instance == "team_web"


def test_several_sources_beat_one():
    both = app(sources=[{"repoURL": "https://git.example.com/values", "ref": "values"}, SOURCE])
    assert (len(both.sources), both.multi_source, both.problems) == (2, True, [])
    assert both.warnings == ["spec.source has no effect beside spec.sources"]


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        ({}, Automated()),
        ({"enabled": True, "prune": True, "allowEmpty": True}, Automated(prune=True, allow_empty=True)),
        ({"enabled": None, "selfHeal": True}, Automated(self_heal=True)),
        ({"enabled": False, "prune": True}, None),
        ({"enabled": "false"}, None),
        ({"prune": "false"}, Automated()),
        (None, None),
    ],
)
def test_automation(block, expected):
    assert app(syncPolicy={"automated": block}).automated == expected


@pytest.mark.parametrize(
    ("policy", "annotations", "manual", "automated"),
    [
        ({"automated": {"pruneUnreferencedConfig": True}}, {}, False, True),
        ({"automated": {"syncOptions": ["ConfigGC=true"]}}, {}, False, True),
        ({"syncOptions": ["ConfigGC=true"]}, {}, True, True),
        ({}, {"ebbtide.dev/prune-unreferenced-config": " True "}, False, True),
        ({}, {"ebbtide.dev/automated-sync-options": "Validate=false, ConfigGC=true"}, False, True),
        ({}, {"ebbtide.dev/sync-options": "ConfigGC=true"}, True, True),
        (
            {"syncOptions": ["ConfigGC=true"], "automated": {"syncOptions": ["ConfigGC=false"]}},
            {},
            True,
            False,
        ),
        (
            {"automated": {"pruneUnreferencedConfig": True}},
            {"ebbtide.dev/prune-unreferenced-config": "no"},
            False,
            False,
        ),
    ],
)
def test_each_spelling_of_config_collection(policy, annotations, manual, automated):
    given = app(annotations, syncPolicy=policy)
    assert Options.parse(given.sync_options).on("ConfigGC") == manual
    assert Options.parse(given.automated_options).on("ConfigGC") == automated


@pytest.mark.parametrize(
    ("suffix", "cascades"), [("", True), ("/foreground", True), ("/background", True), ("/orphan", False)]
)
def test_only_known_finalizers_cascade(suffix, cascades):
    given = app(metadata={"finalizers": ["resources-finalizer.argocd.argoproj.io" + suffix]})
    assert (given.cascades, bool(given.warnings)) == (cascades, not cascades)


def test_annotations():
    assert app({"ebbtide.dev/depends-on": " db, Queue,\n db,"}).depends_on == ["db", "queue"]
    refreshes = [
        app({"argocd.argoproj.io/refresh": value}).refresh for value in ("hard", "normal", "true", "")
    ]
    assert refreshes == ["hard", "normal", "normal", "normal"]
    assert "did you mean ebbtide.dev/depends-on?" in app({"ebbtide.dev/dependsOn": "db"}).warnings[0]


@pytest.mark.parametrize(
    ("approval", "counts"),
    [
        ("2026-03-01T12:00:00Z", True),
        ("2026-03-01T13:00:01+01:00", True),
        ("2026-03-01T12:30:00+01:00", False),
        ("2026-03-02", False),
        ("true", False),
    ],
)
def test_an_approval_counts_only_for_what_came_before_it(approval, counts):
    given = app({"argocd.argoproj.io/deletion-approved": approval})
    assert given.deletion_approved_since("2026-03-01T12:00:00Z") == counts
    assert not given.deletion_approved_since("")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (app(source=None), "spec.source or spec.sources is required"),
        (app(source={"path": "."}), "repoURL is required"),
        (app(source={"repoURL": "x"}), "needs a path or a chart"),
        (app(source={"repoURL": "x", "chart": "c"}), "targetRevision is required"),
        (app(source=SOURCE | {"targetRevision": 1.10}), "spec.source.targetRevision must be text"),
        (app(sources=[SOURCE | {"ref": "a"}] * 2), "repeats the ref a"),
        (app(sourceHydrator={}), "sourceHydrator is not supported"),
        (app(destination={"name": "a", "server": "b"}), "both a server and a name"),
        (app(destination={}), "needs a server or a name"),
        (app(destination={"name": "a", "namespace": "Web"}), "namespace must be"),
        (app(syncPolicy={"syncOptions": "Prune=false"}), "syncOptions must be a list"),
        (app(syncPolicy={"retry": {"backoff": {"duration": "soon"}}}), "duration must be a duration"),
        (app({"ebbtide.dev/depends-on": "web"}), "names the Application itself"),
        (app({"ebbtide.dev/depends-on": "team/db"}), "'team/db' is not one"),
        (app({"ebbtide.dev/depends-on": ["db"]}), "must be text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_problems(given, said):
    (problem,) = given.problems
    assert said in problem


def test_an_unknown_field_is_reported():
    given = app(syncPolicy={"automated": {"selfheal": True}})
    assert given.problems == []
    assert given.warnings == ["spec.syncPolicy.automated.selfheal is not known; did you mean selfHeal?"]


def test_retry_delays():
    assert [retry_delay(AUTOMATED_RETRY, count) for count in range(6)] == [5, 10, 20, 40, 80, None]
    assert retry_delay({}, 0) is None
    assert retry_delay({"limit": -1}, 10**6) == 180
    custom = {"limit": 9, "backoff": {"duration": "10", "factor": 3, "maxDuration": "1m30s"}}
    assert [retry_delay(custom, count) for count in range(4)] == [10, 30, 90, 90]
    assert retry_delay({"limit": -1, "backoff": {"duration": "0s"}}, 3) == 0.1


def test_go_durations():
    assert [duration(each) for each in ("1h30m", " 1.5s\n", "250ms", "0", ".5m")] == [5400, 1.5, 0.25, 0, 30]
    assert {duration(each) for each in ("", "10", "1d", "-1s", "1h 30m", "s", "9" * 30 + "h")} == {None}
