"""Values that differ between two renders: which keep their live ones, and which are renewed together."""

import base64
import copy
import hashlib
import json
import random
import string
import textwrap
import uuid
from datetime import datetime
from urllib.parse import quote_plus

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ebbtide.model.app import App
from ebbtide.model.errors import Origin
from ebbtide.model.manifest import Manifest
from ebbtide.model.objects import ref_of
from ebbtide.model.policy import AppPolicy
from ebbtide.plan.generated.keeping import keep
from ebbtide.plan.generated.values import as_stored, differing

CHANCE = random.Random()
ALPHABETS = {
    "randAlphaNum": lambda: word(),
    "randNumeric": lambda: "".join(CHANCE.choices(string.digits, k=12)),
    "randAscii": lambda: "".join(chr(CHANCE.randrange(32, 127)) for _ in range(20)),
    "randBytes": lambda: base64.b64encode(CHANCE.randbytes(20)).decode(),
    "uuidv4": lambda: str(uuid.UUID(int=CHANCE.getrandbits(128), version=4)),
}


@pytest.fixture(autouse=True)
def _seeded():
    CHANCE.seed(1)


def word(size=16):
    return "".join(CHANCE.choices(string.ascii_letters + string.digits, k=size))


def b64(text):
    return base64.b64encode(text.encode()).decode()


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def obj(kind, name, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": "ns"}, **fields}


def secret(name, **data):
    return obj("Secret", name, stringData=data)


def workload(name, uses, checksum, /, **container):
    pod = {"volumes": [{"name": "v", "secret": {"secretName": uses}}], "containers": [container]}
    template = {"metadata": {"annotations": {"checksum/secret": checksum}}, "spec": pod}
    return obj("Deployment", name, spec={"template": template})


def checksum(deployment):
    return deployment["spec"]["template"]["metadata"]["annotations"]["checksum/secret"]


def data(cluster, name):
    return {key: base64.b64decode(value).decode() for key, value in cluster[name]["data"].items()}


def sync(render, cluster=None, *, rotate=(), unfinished=False, app=None):
    """The cluster, by name, after a sync of what `render()` gives."""
    first, second = ([Manifest(body, Origin("t.yaml")) for body in render()] for _ in range(2))
    objects = [(ref_of(each.body), each.body) for each in first]
    untouched = copy.deepcopy(objects)
    live = {ref_of(body): body for body in (cluster or {}).values()}
    rotating = {ref for ref in live if ref.name in rotate}
    app = app or App("app", "ns")
    kept = keep(app, objects, differing(first, second), live, rotating=rotating, unfinished=unfinished)
    assert objects == untouched
    return {body["metadata"]["name"]: as_stored(body) for body in kept.bodies}


def without(cluster, name):
    return {key: body for key, body in cluster.items() if key != name}


def written_at(body, time):
    return body | {"metadata": body["metadata"] | {"managedFields": [{"manager": "ebbtide", "time": time}]}}


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize(
    "text",
    [
        "{0}",
        "postgres://app:{0}@db.example.com:5432/{1}",
        "[db]\nhost = {1}\npassword = {0}\nport = 5432\n",
        '{{"password":"{0}","timeout":30,"host":"{1}"}}',
    ],
)
def test_a_random_value_stays_and_the_text_around_it_changes(alphabet, text):
    for _ in range(100):
        password = ALPHABETS[alphabet]()
        live = {"s": as_stored(secret("s", key=text.format(password, "old")))}
        for host in ("old", "a-new-one"):
            after = sync(lambda: [secret("s", key=text.format(ALPHABETS[alphabet](), host))], live)  # noqa: B023
            assert data(after, "s")["key"] == text.format(password, host)


ESCAPED = {
    "raw": lambda password, host: f"db://u:{password}@{host}/db",
    "urlquery": lambda password, host: f"db://u:{quote_plus(password)}@{host}/db",
    "toJson": lambda password, host: (
        json.dumps({"password": password, "host": host})
        .replace("&", r"\u0026")
        .replace("<", r"\u003c")
        .replace(">", r"\u003e")
    ),
    "quote": lambda password, host: f"password: {json.dumps(password)}\nhost: {host}\n",
}


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("escaped", ESCAPED)
@pytest.mark.parametrize("alone", [False, True])
def test_an_escaped_value_stays_and_the_text_right_beside_it_changes(alphabet, escaped, alone):
    def stored(password, host):
        return secret("s", copy=ESCAPED[escaped](password, host), **({} if alone else {"password": password}))

    for _ in range(100):
        password = ALPHABETS[alphabet]()
        live = {"s": as_stored(stored(password, "mysql.prod.svc"))}
        for host in ("mysql.prod.svc", "pg.prod.svc", "elsewhere"):
            after = sync(lambda: [stored(ALPHABETS[alphabet](), host)], live)  # noqa: B023
            assert data(after, "s") == stored(password, host)["stringData"]


@pytest.mark.parametrize("alphabet", ALPHABETS)
@pytest.mark.parametrize("escaped", ["urlquery", "quote"])
def test_a_new_key_gets_an_escaped_copy_of_the_live_value(alphabet, escaped):
    def render():
        fresh = ALPHABETS[alphabet]()
        return [secret("s", password=fresh, copy=ESCAPED[escaped](fresh, "host"))]

    for _ in range(100):
        password = ALPHABETS[alphabet]()
        after = sync(render, {"s": as_stored(secret("s", password=password))})
        assert data(after, "s") == {"password": password, "copy": ESCAPED[escaped](password, "host")}


def test_a_value_that_someone_set_by_hand_stays():
    def render():
        return [secret("s", whole=word(), key=f"{word(22)}==", url=f"db://u:{word()}@host/db")]

    live = {"s": as_stored(secret("s", whole="my own\npassword", key="mine!", url="db://u:p@ss@host/db"))}
    assert sync(render, live) == live


@pytest.mark.parametrize("spelling", [str, b64, lambda login: json.dumps({"auth": b64(login)})])
def test_a_short_name_beside_a_password_changes_also_inside_base64(spelling):
    live = {"s": as_stored(secret("s", key=spelling(f"me:{(password := word())}")))}
    after = sync(lambda: [secret("s", key=spelling(f"us:{word()}"))], live)
    assert data(after, "s") == {"key": spelling(f"us:{password}")}


@pytest.mark.parametrize("entry", ["- name: {0}\n  password: {1}\n", "- password: {1}\n  name: {0}\n"])
def test_each_user_keeps_their_password_when_one_joins_and_one_leaves(entry):
    def users(*names):
        return lambda: [secret("s", users="".join(entry.format(n, word()) for n in names))]

    def passwords(cluster):
        return {user["name"]: user["password"] for user in yaml.safe_load(data(cluster, "s")["users"])}

    live = sync(users("ann", "bob"))
    before, joined = passwords(live), passwords(sync(users("ann", "new", "bob"), live))
    assert joined.pop("new") not in before.values() and joined == before
    assert passwords(sync(users("bob"), live)) == {"bob": before["bob"]}


def test_a_sign_that_two_random_values_share_by_chance_is_part_of_them():
    values = iter(["7MAX!3o.hL", "Qp!9zRk2Lm"])
    live = {"s": as_stored(secret("s", conf="password = Pe{JS6V2OF\n"))}
    assert sync(lambda: [secret("s", conf=f"password = {next(values)}\n")], live) == live


def test_two_random_values_side_by_side_reach_their_copies():
    def render():
        user, password = word(), word()
        return [secret("s", user=user, password=password), secret("url", url=f"db://{user}:{password}@host")]

    live = sync(render)
    assert sync(render, without(live, "url")) == live
    after = sync(render, without(live, "s"))
    assert data(after, "url")["url"] == "db://{user}:{password}@host".format(**data(after, "s"))


def test_text_that_leaves_from_beside_a_value_goes():
    live = sync(lambda: [secret("s", conf=json.dumps({"password": word(), "debug": "yes"}))])
    after = sync(lambda: [secret("s", conf=json.dumps({"password": word()}))], live)
    assert json.loads(data(after, "s")["conf"]) == {
        "password": json.loads(data(live, "s")["conf"])["password"]
    }


def shop(user="app", more=False):
    def render():
        password = word()
        yield secret("db", user=user, password=password, **({"token": word()} if more else {}))
        yield secret("other", key=word())
        yield workload("web", "db", sha(word()), name="c", args=[*["-v"] * more, f"--password={password}"])
        if more:
            yield secret(
                "new", url=f"db://{password}@h", auth=b64(f"u:{password}"), sum=sha(password), own=word()
            )

    return render


def test_an_unchanged_render_changes_nothing():
    live = sync(shop())
    assert sync(shop(), live) == live


def test_a_real_change_beside_a_random_value_is_applied_and_restarts_the_pods_once():
    live = sync(shop())
    after = sync(shop("admin"), live)
    assert data(after, "db") == data(live, "db") | {"user": "admin"}
    assert checksum(after["web"]) != checksum(live["web"])
    assert sync(shop("admin"), after) == after


def test_pods_are_restarted_by_the_rerun_of_a_sync_that_wrote_only_the_secret():
    live = sync(shop())
    live["db"] = written_at(live["db"], "2025-01-02")
    for written, is_stale in (("2025-01-01", True), ("2025-01-03", False)):
        live["web"] = written_at(live["web"], written)
        assert (checksum(sync(shop(), live, unfinished=True)["web"]) != checksum(live["web"])) == is_stale


def test_new_keys_and_secrets_rotate_nothing_and_get_copies_of_live_values():
    live = sync(shop())
    after, password = sync(shop(more=True), live), data(live, "db")["password"]
    assert (data(after, "db")["password"], after["other"]) == (password, live["other"])
    copies = {"url": f"db://{password}@h", "auth": b64(f"u:{password}"), "sum": sha(password)}
    assert data(after, "new").items() > copies.items()
    assert after["web"]["spec"]["template"]["spec"]["containers"][0]["args"] == [
        "-v",
        f"--password={password}",
    ]


@pytest.mark.parametrize("how", ["deleted", "rotated"])
def test_a_renewed_secret_takes_its_copies_and_checksums_along_and_no_other(how):
    live = sync(shop())
    after = sync(shop(), without(live, "db")) if how == "deleted" else sync(shop(), live, rotate=["db"])
    password = data(after, "db")["password"]
    assert password != data(live, "db")["password"] and password in json.dumps(after["web"])
    assert checksum(after["web"]) != checksum(live["web"]) and after["other"] == live["other"]
    assert checksum(sync(shop(), live, rotate=["other"])["web"]) == checksum(live["web"])


def test_what_refers_to_a_random_name_gets_the_new_name():
    def render():
        name = f"keys-{word(6).lower()}"
        return [secret(name, key=word()), workload("web", name, "fixed")]

    after = sync(render, sync(render))
    assert json.dumps(after["web"]).count(next(iter(after))) == 1


def test_a_salted_hash_is_renewed_with_the_password_beside_it():
    def login(password):
        return lambda: [secret("s", password=password, htpasswd=f"admin:$2a$10${word(53)}")]

    live = sync(login("one"))
    assert sync(login("one"), live) == live
    assert data(sync(login("two"), live), "s")["htpasswd"] != data(live, "s")["htpasswd"]


def test_a_repository_gets_no_copy_of_a_secret_that_is_not_its_own():
    def render():
        value = word()
        return [secret("theirs", key=value), obj("ConfigMap", "copy", data={"key": value})]

    live = {"theirs": as_stored(secret("theirs", key="not-for-reading"))}
    after = sync(render, live, app=App("app", "ns", policy=AppPolicy(instance="app")))
    assert after["theirs"] == live["theirs"] and "not-for-reading" not in json.dumps(after["copy"])


def certificate(key, host, signer):
    subject, issuer = (x509.Name.from_rfc4514_string(f"CN={name}") for name in (host, "ca"))
    dates = datetime(2025, 1, 1), datetime(2035, 1, 1)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), CHANCE.getrandbits(64), *dates)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    return builder.sign(signer, None).public_bytes(serialization.Encoding.PEM).decode()


def pem(key):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    return key.private_bytes(*form).decode()


def webhook(host="hook.ns.svc", *, stores_ca):
    def render():
        authority, key, signing = (Ed25519PrivateKey.generate() for _ in range(3))
        ca = certificate(authority, "ca", authority)
        pair = {"crt": certificate(key, host, authority), "key": pem(key)}
        yield secret("tls", **pair, **({"ca": ca} if stores_ca else {}))
        yield secret("signing", key=pem(signing))
        yield obj("Webhooks", "hooks", webhooks=[{"name": "a", "clientConfig": {"caBundle": b64(ca)}}])
        if stores_ca:
            yield obj("ConfigMap", "trust", data={"conf": "ca: |\n" + textwrap.indent(ca, "  ")})

    return render


def assert_trusted(cluster):
    bundle = base64.b64decode(cluster["hooks"]["webhooks"][0]["clientConfig"]["caBundle"])
    served = x509.load_pem_x509_certificate(data(cluster, "tls")["crt"].encode())
    served.verify_directly_issued_by(x509.load_pem_x509_certificate(bundle))
    key = serialization.load_pem_private_key(data(cluster, "tls")["key"].encode(), None)
    assert key.public_key() == served.public_key()
    if "trust" in cluster:
        assert cluster["trust"]["data"]["conf"] == "ca: |\n" + textwrap.indent(bundle.decode(), "  ")


@pytest.mark.parametrize("stores_ca", [True, False])
@pytest.mark.parametrize("missing", ["", "tls", "hooks", "trust"])
def test_certificates_and_bundles_stay_or_go_together(missing, stores_ca):
    render = webhook(stores_ca=stores_ca)
    live = sync(render)
    after = sync(render, without(live, missing))
    assert_trusted(after)
    assert after["signing"] == live["signing"]
    assert (after["tls"] != live["tls"]) == (missing == "tls" or (missing == "hooks" and not stores_ca))


@pytest.mark.parametrize("stores_ca", [True, False])
def test_a_renewal_that_was_cut_short_is_finished(stores_ca):
    render = webhook(stores_ca=stores_ca)
    assert_trusted(sync(render, sync(render) | {"tls": sync(render)["tls"]}, unfinished=True))


def test_a_certificate_for_another_host_is_a_real_change():
    after = sync(webhook("new.ns.svc", stores_ca=True), sync(webhook(stores_ca=True)))
    assert_trusted(after)
    assert "new.ns.svc" in str(x509.load_pem_x509_certificate(data(after, "tls")["crt"].encode()).subject)
