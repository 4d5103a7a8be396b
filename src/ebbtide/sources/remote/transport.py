"""The environment in which git reaches one repository with that repository's credentials and no others."""

import os
import shlex
from pathlib import Path

from ebbtide.confine import bare_environment
from ebbtide.sources.gitlogin import with_login, with_settings
from ebbtide.sources.remote.access import WEB, Access
from ebbtide.sources.urls import scheme_of

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "gc.auto": "0",
    "maintenance.auto": "false",
    "fetch.unpackLimit": "1",  # One pack for each fetch, and not a file for each object.
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}


def offline_environment(home: Path) -> dict[str, str]:
    plain = {
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ALLOW_PROTOCOL": "none",
        "GIT_CEILING_DIRECTORIES": str(home.parent),
    }
    return with_settings(bare_environment(home) | plain, _SETTINGS)


def online_environment(access: Access, home: Path) -> dict[str, str]:
    """Writes keys and certificates into `home`, which must be private and short-lived."""
    scheme = scheme_of(access.url) or "file"
    environment = offline_environment(home)
    environment["GIT_ALLOW_PROTOCOL"] = "http:https" if scheme == "http" else scheme
    if scheme == "ssh":
        return environment | _ssh(access, home)
    return _http(access, home, environment) if scheme in WEB else environment


def write_pem(path: Path, text: str) -> Path:
    """OpenSSH refuses a key with Windows line endings, with no final newline, or that others can read."""
    path.touch(0o600)
    path.write_text("\n".join(text.removeprefix("\ufeff").splitlines()) + "\n", encoding="utf-8")
    return path


def _ssh(access: Access, home: Path) -> dict[str, str]:
    if access.proxy:
        raise access.failure("a proxy is not supported for SSH; remove it from the repository's Secret")
    # ssh finds its own files through the password database, not HOME, so each is turned off by name.
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": "30",
        "ServerAliveInterval": "20",
        "IdentitiesOnly": "yes",
        "IdentityAgent": "none",
        "IdentityFile": f'"{write_pem(home / "key", access.ssh_key)}"' if access.ssh_key else "none",
        "GlobalKnownHostsFile": os.devnull,
        "UserKnownHostsFile": f'"{write_pem(home / "hosts", "" if access.insecure else access.known_hosts)}"',
        "StrictHostKeyChecking": "no" if access.insecure else "yes",
        "UpdateHostKeys": "no",
        "LogLevel": "ERROR",
    }
    command = ["ssh", "-F", os.devnull, *(f"-o{key}={value}" for key, value in options.items())]
    return {"GIT_SSH_COMMAND": shlex.join(command), "GIT_SSH_VARIANT": "ssh"}


def _http(access: Access, home: Path, environment: dict[str, str]) -> dict[str, str]:
    settings = {}
    if access.authorities:
        settings["http.sslCAInfo"] = str(write_pem(home / "authorities", access.authorities))
    elif "SSL_CERT_FILE" in environment:  # git heeds the variable only if it is built on OpenSSL.
        settings["http.sslCAInfo"] = environment["SSL_CERT_FILE"]
    if access.insecure:
        settings["http.sslVerify"] = "false"
    if access.client_certificate:
        settings["http.sslCert"] = str(write_pem(home / "certificate", access.client_certificate))
        settings["http.sslKey"] = str(write_pem(home / "key", access.client_key))
    if access.proxy:
        settings["http.proxy"] = access.proxy
        environment |= {"no_proxy": access.no_proxy, "NO_PROXY": access.no_proxy}
    if access.bearer_token or (access.force_basic and access.authorization):
        settings["http.extraHeader"] = f"Authorization: {access.authorization}"
        settings["http.followRedirects"] = "false"  # git would take the header along to another host.
    elif access.authorization:
        environment = with_login(environment, access.url, access.username, access.password)
    return with_settings(environment, settings)
