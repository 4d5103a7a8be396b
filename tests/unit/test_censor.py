"""The censor: what it hides, in which encodings, and what it leaves readable."""

import html
import json
import logging
import random
import string
from base64 import b64encode, urlsafe_b64encode
from dataclasses import dataclass, replace
from urllib.parse import quote, quote_plus

import pytest

import ebbtide
from ebbtide.controller import logs
from ebbtide.kube.failures import censored
from ebbtide.model import kinds
from ebbtide.model.censor import Censor
from ebbtide.model.errors import ApiError, InputError, OperationError
from ebbtide.model.events import Failed
from ebbtide.model.plan import Action, Difference, Note, Plan, Step
from support.objects import config_map, manifest, secret

LOGIN = kinds.SECRET.ref("shop", "login")
PASSWORD = 'Sw0rd fish/<é>"&\\+2'


def b64(value):
    return b64encode(value.encode()).decode()


def knowing(**values):
    return Censor([secret("shop", "login", **values)])


ENCODINGS = {
    "plain": str,
    "base64": b64,
    "base64 for URLs": lambda value: urlsafe_b64encode(value.encode()).decode().rstrip("="),
    "base64 twice": lambda value: b64(b64(value)),
    "JSON": lambda value: json.dumps(value)[1:-1],
    "Go's JSON": lambda value: json.dumps(value, ensure_ascii=False)[1:-1].replace("<", "\\u003c"),
    "JSON in JSON": lambda value: json.dumps(json.dumps(value)[1:-1])[1:-1],
    "quoted bytes": lambda value: repr(value.encode())[2:-1],
    "URL": quote,
    "query": quote_plus,
    "HTML": html.escape,
    "decimal": lambda value: " ".join(map(str, value.encode())),
    "decimal in JSON": lambda value: ",".join(map(str, value.encode())),
    "Go's bytes": lambda value: ", ".join(map(hex, value.encode())),
    "hexadecimal": lambda value: value.encode().hex(),
    "spaced hexadecimal": lambda value: value.encode().hex(" ").upper(),
}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_value_is_hidden_in_any_encoding(encoding):
    rng = random.Random(encoding)
    letters = string.ascii_letters + string.digits + string.punctuation + "é€😀"
    for value in (PASSWORD, *("".join(rng.choices(letters, k=rng.randint(12, 200))) for _ in range(20))):
        said = f"it said [{ENCODINGS[encoding](value)}] and stopped"
        assert knowing(password=value).hide(said) == "it said [(hidden)] and stopped", value


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
def test_a_value_is_found_within_a_longer_encoded_text(user):
    shown = knowing(password="correct-horse-battery").hide(f"Basic {b64(f'{user}:correct-horse-battery')}")
    assert shown.endswith("(hidden)") and len(shown) <= len("Basic 12345(hidden)")


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("cannot read `Sw0rdfi...` as a number", "cannot read `(hidden)...` as a number"),
        ('it begins "Sw0rdfish-Ex"', 'it begins "(hidden)"'),
        ("near ...|rdfish-Exam|..., it ends", "near ...|(hidden)|..., it ends"),
        (f"got {b64('Sw0rdfish-Example-2')[:16]}", "got (hidden)"),
    ],
)
def test_a_value_that_is_cut_short_is_hidden(said, shown):
    assert knowing(password="Sw0rdfish-Example-2").hide(said) == shown


@pytest.mark.parametrize(
    "value",
    [
        "postgres://shop:hunter2-part@db/shop",
        "host: db\npassword: hunter2-part\n",
        "host=db password=hunter2-part sslmode=require",
        '{"auths": {"example.com": {"password": "hunter2-part"}}}',
    ],
)
def test_the_password_within_a_value_is_hidden_by_itself(value):
    said = "hunter2-part fails at postgres://db, host: db"
    assert knowing(settings=value).hide(said) == "(hidden) fails at postgres://db, host: db"


@pytest.mark.parametrize(
    "fields",
    [
        {"type": {"k": "hunter2-lost"}},
        {"stringData": "hunter2-lost"},
        {"stringdata": {"k": ["hunter2-lost"]}},
        {"data": {"k": "hunter2-lost"}},
        {"immutable": "hunter2-lost"},
        {"password": "hunter2-lost", "kind": "secret"},
        {"metadata": {"name": "login", "password": "hunter2-lost"}},
        {"metadata": {"labels": {"k": {"k": "hunter2-lost"}}}},
        {"metadata": {"annotations": {"last-applied": json.dumps({"data": {"k": b64("hunter2-lost")}})}}},
    ],
)
def test_a_value_is_known_wherever_it_stands_in_a_secret(fields):
    assert (
        Censor([manifest("v1", "Secret", "shop", "login") | fields]).hide("got hunter2-lost")
        == "got (hidden)"
    )


def test_ordinary_output_is_left_alone():
    values = {
        "debug": "true",
        "password": "postgres",
        "port": "5432",
        "replicas": "1",
        "username": "orders",
        "address": "10.96.0.10",
        "release": "shop-backend",
        "token": "application-secret",
        "url": "https://hooks.example.com/services/T0/B0/s3cr3t",
    }
    censor = Censor([secret("shop", "login", **values), config_map("shop", "shop-backend")])
    for said in (
        "image postgres:16 listens on 5432, and 1 of 2 orders is ready",
        "Secret/shop/login will fail: Recreate=true allows recreating it",
        'ConfigMap/shop/shop-backend stays: configmaps "shop-backend" is forbidden',
        "application-controller cannot reach 10.96.0.1 or https://hooks.example.com/health",
    ):
        assert censor.hide(said) == said


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("shop-backend", "Scaled up replica set shop-backend-5d4f8b7c9 to 1"),
        ("shop-backend", "cannot reach shop-backend.shop.svc:443"),
        ("shop-backend", 'User "system:serviceaccount:shop:shop-backend" cannot list pods'),
        ("shop/shop-backend", "ConfigMap/shop/shop-backend stays"),
        ("ConfigMap", "ConfigMap/shop/shop-backend stays"),
        ("other-settings", "it needs ConfigMap/shop/other-settings"),
        ("Shop_Readers", 'the role "Shop_Readers" is gone'),
    ],
)
def test_a_name_is_not_hidden_though_a_secret_has_it_as_a_value(value, said):
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "shop", "Shop_Readers")
    censor = Censor([secret("shop", "login", k=value), config_map("shop", "shop-backend"), role])
    assert censor.hide(said) == said
    assert censor.hide(f"password={value}") == "password=(hidden)"


def test_a_value_that_is_only_made_of_names_is_hidden():
    censor = Censor([secret("shop", "login", k="shop-backend-login"), config_map("shop", "shop-backend")])
    for said in ("got shop-backend-login", "got Path/shop/shop-backend-login"):
        assert censor.hide(said) == said.replace("shop-backend-login", "(hidden)")


def test_an_ordinary_word_is_hidden_as_a_password_and_in_what_is_said_of_its_secret():
    censor = knowing(password="postgres", pin="42")
    assert censor.hide("postgres://postgres:postgres@db") == "postgres://postgres:(hidden)@db"
    assert censor.hide(f"42 or {b64('42')}, not 421", LOGIN) == "(hidden) or (hidden), not 421"
    assert censor.hide(f"{LOGIN}: 42 is weak") == f"{LOGIN}: (hidden) is weak"
    assert (
        censor.passed(Failed(Step("a", Action.APPLY, "app", LOGIN), "42 is weak")).reason
        == "(hidden) is weak"
    )
    password, user = (
        Difference(f"env[name=DB_{name}].value", None, '"postgres"') for name in ("PASSWORD", "USER")
    )
    assert censor.passed((password, user)) == (password._replace(new="(hidden)"), user)


def test_a_password_that_is_a_rare_word_is_hidden_everywhere():
    assert knowing(k="swordfish").hide("it is swordfish") == "it is (hidden)"


def test_the_value_that_a_secret_had_before_an_interrupted_rotation_is_hidden():
    difference = Difference("data.url", '"db?key=forgotten&a=b"', '"db?key=hunter2-new&a=b"')
    assert set(knowing(k="hunter2-new").passed(difference)[1:]) == {'"db?key=(hidden)&a=b"'}


def test_every_text_of_a_plan_is_censored_whatever_its_fields():
    @dataclass(frozen=True)
    class Later(Plan):
        more: tuple = ()
        context: list | None = None

    said = "got hunter2-value"
    step = Step("a", Action.APPLY, "app", LOGIN, said, diff=(Difference(said, said, said),), refusal=said)
    plan = Later(("app",), (step,), warnings=(said,), more=(Note(LOGIN, said),), context=[said])
    shown = knowing(k="hunter2-value").passed(plan)
    assert repr(replace(shown, context=None)) == repr(replace(plan, context=None)).replace(
        "hunter2-value", "(hidden)"
    )
    assert shown.context == [said] and shown.steps[0].work is step.work


def test_an_error_is_cleaned_with_those_that_led_to_it():
    with pytest.raises(OperationError) as caught, knowing(k="hunter2-value").cleaning():
        raise OperationError(["got hunter2-value"]) from ApiError(400, "Bad", "bad hunter2-value")
    error = caught.value
    assert (str(error), error.reasons) == ("got (hidden)", ("got (hidden)",))
    assert str(error.__cause__) == error.__cause__.message == "bad (hidden)"


def test_the_refusal_of_any_secret_does_not_echo_it():
    sent = json.dumps(secret("shop", "login", k="hunter2-value")).encode()
    error = ApiError(422, "Invalid", "bad hunter2-value", [("data", b64("hunter2-value"))])
    error = censored(error, "/api/v1/namespaces/shop/secrets", sent)
    assert (str(error), error.causes) == ("bad (hidden)", (("data", "(hidden)"),))


@pytest.mark.parametrize("format", ["json", "text"])
def test_the_log_hides_credentials_but_not_addresses(format, capsys, monkeypatch):
    for name in ("ebbtide", "aiohttp", "asyncio"):
        for field in ("handlers", "propagate", "level"):
            monkeypatch.setattr(logger := logging.getLogger(name), field, getattr(logger, field))
    cluster = secret(
        "argocd", "edge", server="https://edge.example.com", config='{"bearerToken": "hunter2-tok"}'
    )
    cluster["metadata"]["labels"] = {"argocd.argoproj.io/secret-type": "cluster"}
    logs.configure(format)
    logs.hide_values_of(lambda: [cluster])
    logging.getLogger("ebbtide").error(
        "https://edge.example.com refused %s", "hunter2-tok", exc_info=KeyError("hunter2-tok")
    )
    line = capsys.readouterr().err
    assert (
        "https://edge.example.com refused (hidden)" in line and "KeyError" in line and "hunter2" not in line
    )


SECRET = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\nstringData: {p: hunter2-value}"
REPLACING = (
    "resources: [a]\nreplacements: [{source: {kind: Secret, %s}, "
    "targets: [{select: {kind: Secret}, fieldPaths: [type]}]}]"
)


def failure(folder, files, **settings):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode("cp1252"))
    with pytest.raises(InputError) as caught:
        ebbtide.load("app", folder, **settings)
    return str(caught.value)


@pytest.mark.parametrize(
    ("kustomization", "content", "cause"),
    [
        ("secretGenerator: [{name: a, envs: [a]}]", "P=café-hunter2", "invalid utf8"),
        ("secretGenerator: [{name: a, envs: [a]}]", "hunter2\nhunter2\n", "repeats the key"),
        (REPLACING % "fieldPath: stringData.p.q", SECRET, "wrong node kind"),
        (REPLACING % "fieldPath: stringData.p, options: {delimiter: /, index: 4}", SECRET, "out of bounds"),
    ],
)
def test_kustomize_names_the_cause_and_no_value(tools, tmp_path, kustomization, content, cause):
    said = failure(tmp_path, {"kustomization.yaml": kustomization, "a": content})
    assert cause in said and "hunter2" not in said and "104 117" not in said


@pytest.mark.parametrize(
    ("key", "values", "settings"),
    [
        ("db.password", "db: {password: hunter2-value}", []),
        ("licence", "licence: hunter2-value", []),
        ("any", "", ["any=hunter2-value"]),
    ],
)
def test_helm_names_the_cause_and_no_value(tools, tmp_path, key, values, settings):
    printed = 'printf "too weak: %q %s %x" $v (b64enc $v) $v'
    files = {
        "Chart.yaml": "{apiVersion: v2, name: a, version: 1.0.0}",
        "values.yaml": values,
        "templates/check.yaml": f"{{{{ $v := .Values.{key} }}}}{{{{ fail ({printed}) }}}}",
        "templates/secret.yaml": SECRET.replace("hunter2-value", "'{{ .Values.licence }}'"),
    }
    assert failure(tmp_path, files, helm_set=settings).endswith('too weak: "(hidden)" (hidden) (hidden)')
