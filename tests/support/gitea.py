"""The real Gitea, on loopback."""

import http.client
import json
import subprocess
from base64 import b64encode
from contextlib import closing, contextmanager, suppress

from ebbtide.sandbox import binaries
from ebbtide.sandbox.control_plane import free_port
from ebbtide.sandbox.processes import Processes
from support.waiting import wait_until

PACKAGE = binaries.Package("gitea", "1.25", "https://about.gitea.com/")
DEFAULT_PAGE, LARGEST_PAGE = 6, 8  # In place of 30 and 50, so that paging takes few repositories.

_PASSWORD = "only-on-loopback"
# The public address differs from the one that is asked, as it does within a cluster.
_SETTINGS = """
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://localhost:1/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[api]
DEFAULT_PAGING_NUM = {default_page}
MAX_RESPONSE_ITEMS = {largest_page}
[webhook]
ALLOWED_HOST_LIST = loopback
[cron.update_checker]
ENABLED = false
"""


@contextmanager
def running_gitea(folder):
    port, settings = free_port(), folder / "app.ini"
    settings.write_text(_SETTINGS.format(port=port, default_page=DEFAULT_PAGE, largest_page=LARGEST_PAGE))
    command = [binaries.folder_of(PACKAGE) / "gitea", "--work-path", folder, "--config", settings]
    with closing(Processes(folder, folder)) as processes:
        gitea = Gitea(command, port)
        processes.start("gitea", [*command, "web"], {"HOME": str(folder)})
        wait_until(lambda: processes.check() or gitea.is_up(), "Gitea")
        gitea.token = gitea.user("root", "--admin")
        yield gitea


class Gitea:
    def __init__(self, command, port):
        self._command, self._port = command, port
        self.url, self.token = f"http://127.0.0.1:{port}", ""

    def is_up(self):
        with suppress(OSError):
            return self.ask("GET", "/version")

    def user(self, name, *flags):
        """Gives the new user's token."""
        account = ["--username", name, "--password", _PASSWORD, "--email", f"{name}@example.com"]
        command = [*self._command, "admin", "user", "create", *account, "--must-change-password=false"]
        done = subprocess.run(
            [*command, "--access-token", *flags], capture_output=True, text=True, check=True
        )
        return done.stdout.partition("created... ")[2].split()[0]

    def ask(self, method, path, **body):
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"token {self.token}"} if self.token else {}
        with closing(http.client.HTTPConnection("127.0.0.1", self._port, timeout=60)) as server:
            server.request(method, f"/api/v1{path}", json.dumps(body) if body else None, headers)
            response = server.getresponse()
            content = response.read()
        assert response.status < 300, content
        return json.loads(content or "null")

    def repository(self, owner, name, labels=(), **fields):
        self.ask("POST", f"/orgs/{owner}/repos", name=name, **{"auto_init": True, "private": True} | fields)
        path = f"/repos/{owner}/{name}/labels"
        return {label: self.ask("POST", path, name=label, color="#000000")["id"] for label in labels}

    def commit(self, repository, path, **branches):
        self.ask("POST", f"/repos/{repository}/contents/{path}", content=b64encode(b"x").decode(), **branches)
