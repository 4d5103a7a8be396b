"""AppProjects and their sync windows."""

from datetime import datetime

import pytest

from ebbtide.argo.application import Application
from ebbtide.argo.clusters import Cluster
from ebbtide.argo.projects import Project
from ebbtide.argo.settings import Settings
from ebbtide.model import globs, kinds
from ebbtide.model.errors import EbbtideError

PROD = Cluster("prod", "https://prod.example.com")
REPO = "https://git.example.com/team/web.git"
OPEN = {"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}]}


def project(secrets=(), **spec):
    return Project.find("team", {"team": {"spec": OPEN | spec}}, Settings.parse({}), secrets)


def app(namespace="web", home="argocd"):
    spec = {"source": {"repoURL": REPO}, "destination": {"name": "prod", "namespace": namespace}}
    return Application({"metadata": {"name": "web", "namespace": home}, "spec": spec}, "argocd")


def secret(secret_type, **fields):
    return {"metadata": {"labels": {"argocd.argoproj.io/secret-type": secret_type}}, "stringData": fields}


@pytest.mark.parametrize(
    ("pattern", "name", "anywhere", "as_path"),
    [
        ("a/*", "a/b/c", True, False),
        ("a/**", "a/b/c", True, True),
        ("a?b", "a/b", True, False),
        ("{dev,prod{1,2}}-*", "prod2-x", True, True),
        ("[!a-c]x", "bx", False, False),
        (r"a\*", "a*", True, True),
        (r"a\*", "ab", False, False),
        ("", "", True, True),
        ("{a", "{a", False, False),
        ("*a" * 40 + "b", "a" * 200, False, False),
    ],
)
def test_globs(pattern, name, anywhere, as_path):
    assert (globs.matches(pattern, name), globs.matches_path(pattern, name)) == (anywhere, as_path)


@pytest.mark.parametrize(
    ("patterns", "url", "permitted"),
    [
        ([], REPO, False),
        (["https://git.example.com/team/*"], REPO, True),
        (["https://git.example.com/*"], REPO, False),
        (["https://git.example.com/**"], REPO, True),
        ([" https://GIT.example.com/team/web/ "], REPO, True),
        (["git@git.example.com:team/*"], "ssh://git@git.example.com/team/web.git", True),
        (["https://git.example.com/team/**"], "https://git.example.com/team/../other/web", False),
        (["https://*.example.com/web"], "https://example.org#.example.com/web", False),
        (["!https://git.example.com/other/*"], REPO, True),
        (["*", "!https://git.example.com/team/*"], REPO, False),
        (
            ["*", "!https://git.example.com/team/web"],
            "https://me@git.example.com:443/team//w%65b.git/",
            False,
        ),
        (["*", "!git@git.example.com:team/web"], "ssh://me@git.example.com:22/team/web", False),
        (["*", "!http://**"], REPO, True),
    ],
)
def test_sources(patterns, url, permitted):
    assert project(sourceRepos=patterns).permits_source(url) == permitted


def test_an_operations_own_sources_are_checked_and_their_passwords_hidden():
    given = project(sourceRepos=[REPO])
    assert given.violations(app(), PROD) == []
    assert given.violations(app(), PROD, [{"repoURL": "https://me:hunter2@example.org/x"}]) == [
        "project team does not permit the repository https://example.org/x"
    ]


@pytest.mark.parametrize(
    ("entries", "permitted"),
    [
        ([], False),
        ([{"server": "https://*.example.com", "namespace": "w*"}], True),
        ([{"name": "prod", "namespace": "web"}], True),
        ([{"name": "test", "namespace": "*"}], False),
        ([{"server": "*", "namespace": "!kube-system"}], True),
        ([{"server": "*", "namespace": "*"}, {"server": "*", "namespace": "!web"}], False),
        ([{"name": "*", "namespace": "*"}, {"name": "*", "namespace": "!web"}], False),
        ([{"server": "*", "namespace": "*"}, {"server": "!https://prod.*", "namespace": "*"}], False),
        ([{"server": "*", "namespace": "*"}, {"server": "!https://prod.*", "namespace": "db"}], True),
        ([{"server": "*", "namespace": "*"}, {"name": "!prod", "namespace": "*"}], False),
    ],
)
def test_destinations_bind_the_app_and_each_object(entries, permitted):
    given = project(destinations=entries)
    assert (not given.destination_violations(app(), PROD)) == permitted
    assert (not given.forbids(kinds.SERVICE.ref("web", "api"), PROD)) == permitted


def test_kinds():
    service, namespace = kinds.SERVICE.ref("web", "api"), kinds.NAMESPACE.ref("", "team-web")
    everything = [{"group": "*", "kind": "*"}]
    assert "clusterResourceWhitelist" in project().forbids(namespace, PROD)
    assert project(namespaceResourceWhitelist=[]).forbids(service, PROD)
    assert project(namespaceResourceWhitelist=[{"group": "apps", "kind": "*"}]).forbids(service, PROD)
    assert project(namespaceResourceBlacklist=[{"kind": "Service"}]).forbids(service, PROD)
    assert project(clusterResourceWhitelist=everything, clusterResourceBlacklist=everything).forbids(
        namespace, PROD
    )
    named = project(clusterResourceWhitelist=[{"group": "", "kind": "Namespace", "name": "team-*"}])
    assert named.forbids(namespace, PROD) == ""
    assert named.forbids(kinds.NAMESPACE.ref("", "kube-system"), PROD)


def test_a_cluster_secret_confines_too():
    given = project(clusterResourceWhitelist=[{"group": "*", "kind": "*"}])
    refs = (kinds.SERVICE.ref("web", "a"), kinds.SERVICE.ref("db", "a"), kinds.CLUSTER_ROLE.ref("", "a"))
    for wide, expected in ((False, [False, True, True]), (True, [False, True, False])):
        cluster = Cluster("prod", PROD.server, namespaces=("web",), cluster_resources=wide)
        assert [bool(given.forbids(ref, cluster)) for ref in refs] == expected


@pytest.mark.parametrize(
    ("spec", "binds_deletion"),
    [
        ({"signatureKeys": [{"keyID": "4AEE18F83AFDEB23"}]}, False),
        ({"sourceIntegrity": {"git": {"policies": []}}}, False),
        ({"destinationServiceAccounts": [{"defaultServiceAccount": "deployer"}]}, True),
        ({"permitOnlyProjectScopedClusters": True}, True),
        ({"namespaceResourceBlacklist": {"kind": "Secret"}}, True),
        ({"namespaceResourceBlacklist": [{"kind": "[Secret"}]}, True),
        ({"namespaceResourceBlackList": []}, True),
        ({"sourceRepos": ["!*"]}, True),
        ({"syncWindows": ["never"]}, True),
    ],
)
def test_guards_fail_closed(spec, binds_deletion):
    assert len(project(**spec).violations(app(), PROD)) == 1
    assert bool(project(**spec).destination_violations(app(), PROD)) == binds_deletion


@pytest.mark.parametrize(
    ("patterns", "permitted"), [([], False), (["team-*"], True), (["/^team-[ab]$/"], True), (["/(/"], False)]
)
def test_applications_in_other_namespaces(patterns, permitted):
    assert (not project(sourceNamespaces=patterns).violations(app(home="team-a"), PROD)) == permitted


@pytest.mark.parametrize(("owner", "violations"), [("team", 0), ("other", 2)])
def test_a_projects_own_secrets_permit_what_they_name(owner, violations):
    secrets = [
        secret("repository", url=REPO, project=owner),
        secret("cluster", server=PROD.server, project=owner, namespaces="web"),
    ]
    given = project(iter(secrets), sourceRepos=[], destinations=[])
    assert len(given.violations(app(), PROD)) == violations
    assert given.violations(app("db"), PROD)


def test_global_projects():
    settings = Settings.parse(
        {"globalProjects": "- {projectName: all, labelSelector: {matchLabels: {a: b}}}"}
    )
    projects = {
        "all": {"spec": OPEN | {"namespaceResourceBlacklist": [{"kind": "Secret"}]}},
        "heir": {"metadata": {"labels": {"a": "b"}}, "spec": {"roles": [{"name": "ci"}]}},
        "other": {"spec": {}},
    }
    heir = Project.find("heir", projects, settings, [])
    assert heir.violations(app(), PROD) == []
    assert heir.forbids(kinds.SECRET.ref("web", "key"), PROD)
    assert heir.warnings == []
    assert list(projects["heir"]["spec"]) == ["roles"]
    assert Project.find("other", projects, settings, []).violations(app(), PROD)
    del projects["all"]
    assert (
        "all, which does not exist" in Project.find("heir", projects, settings, []).violations(app(), PROD)[0]
    )
    with pytest.raises(EbbtideError, match="the project all does not exist"):
        Project.find("all", projects, settings, [])


def window(kind, schedule="0 22 * * *", **fields):
    return {"kind": kind, "schedule": schedule, "duration": "4h", "applications": ["*"], **fields}


def closed(windows, now, manual=False, started=None):
    now, started = (time and datetime.fromisoformat(f"2026-07-{time}Z") for time in (now, started))
    return project(syncWindows=windows).window_closed(app(), PROD, now, manual=manual, started=started)


@pytest.mark.parametrize(
    ("fields", "now", "active"),
    [
        ({}, "03T21:59:59.9", False),
        ({}, "03T22:00:00", True),
        ({}, "04T01:59:59.9", True),
        ({}, "04T02:00:00", False),
        ({"timeZone": "Europe/Berlin"}, "03T20:00", True),
        ({"timeZone": "Europe/Berlin"}, "04T00:00", False),
        ({"schedule": "0 22 ? * MON-FRI"}, "04T01:00", True),  # The 3rd is a Friday.
        ({"schedule": "0 22 ? * MON-FRI"}, "04T23:00", False),
        ({"schedule": "0 22 * * 5-5"}, "04T23:00", False),
        ({"schedule": "0 22 4 * 5"}, "04T23:00", True),
        ({"schedule": "0 22 4 * 5"}, "03T23:00", True),
        ({"schedule": "0 22 4 * 5"}, "05T23:00", False),
        ({"schedule": "0 6/8 * * *"}, "03T15:00", True),
        ({"schedule": "0 0 29 2 *"}, "03T01:00", False),
    ],
)
def test_when_a_window_is_active(fields, now, active):
    assert bool(closed([window("deny", **fields)], now)) == active
    assert bool(closed([window("allow", **fields)], now)) != active


@pytest.mark.parametrize(
    ("fields", "selected"),
    [
        ({"applications": []}, False),
        ({"applications": ["db"], "namespaces": ["web"]}, True),
        ({"applications": ["db"], "namespaces": ["web"], "andOperator": True}, False),
        ({"clusters": ["https://prod.*"], "andOperator": True}, True),
        ({"applications": ["db"], "schedule": "broken"}, False),
    ],
)
def test_whom_a_window_selects(fields, selected):
    assert bool(closed([window("deny", **fields)], "03T23:00")) == selected


def test_deny_wins_and_a_manual_sync_needs_every_blocking_window_to_agree():
    assert "blocked by the deny window" in closed([window("allow"), window("deny")], "03T23:00")
    for kind, now in (("deny", "03T23:00"), ("allow", "03T12:00")):
        lenient = window(kind, manualSync=True)
        assert not closed([lenient], now, manual=True)
        assert closed([lenient], now)
        assert closed([lenient, window(kind)], now, manual=True)


def test_a_name_of_the_cluster_that_the_app_does_not_write_opens_no_window():
    by_server = window("allow", "0 10 * * *", applications=[], clusters=[PROD.server])
    assert closed([window("allow"), by_server], "03T12:00")
    assert not closed([window("allow"), by_server | {"clusters": [PROD.name]}], "03T12:00")


def test_a_caret_negates_a_class_in_a_list_of_kinds():
    listed = [{"group": "", "kind": "Namespace", "name": "[^k]*"}]
    forbids = project(clusterResourceWhitelist=listed).forbids
    assert [bool(forbids(kinds.NAMESPACE.ref("", name), PROD)) for name in ("shop", "kube-system")] == [
        False,
        True,
    ]


def test_overrun_lets_only_a_rightly_started_sync_finish():
    for kind, rightly, wrongly, now in (
        ("deny", "03T21:00", "03T22:30", "03T23:00"),
        ("allow", "04T01:00", "04T02:30", "04T03:00"),
    ):
        lenient = window(kind, syncOverrun=True)
        assert not closed([lenient], now, started=rightly)
        assert closed([lenient], now, started=wrongly)
        assert closed([lenient, window(kind)], now, started=rightly)


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {"schedule": each}
            for each in ("", "* * * * * *", "61 * * * *", "R * * * *", "0 0 30 2 *", "*/0 * * * *")
        ),
        {"kind": "block"},
        {"duration": "1d"},
        {"timeZone": "Mars/Olympus"},
        {"timeZone": "Europe"},
        {"applications": "web"},
    ],
    ids=str,
)
def test_a_malformed_window_closes(fields):
    assert "is malformed" in closed([window("deny", manualSync=True) | fields], "03T12:00", manual=True)
