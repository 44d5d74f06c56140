"""The ChatGPT sign-in, against an issuer on loopback."""

import base64
import json
import shutil
import subprocess
import sys
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from agentcell import RunError
from agentcell.driver import Credential
from agentcell.errors import CredentialError, UsageError
from agentcell.testing import Call, HTTPError
from agentcell.workcell.credentials import delete_login, find_access, save_login
from agentcell.workcell.paths import state_folder
from agentcell_claude import Claude
from agentcell_codex import Codex, _chatgpt

KEY = "CHATGPT_ACCESS_TOKEN"
FRESH, AGEING, EXPIRED = 0, 2400, 4000
"""Ages, in seconds, of a token that lasts an hour."""


def access_token(age=FRESH):
    issued = int(time.time()) - age
    account = {"chatgpt_account_id": "account-7", "chatgpt_plan_type": "plus"}
    claims = {"iat": issued, "exp": issued + 3600, "https://api.openai.com/auth": account}
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.made-up"


class Issuer(ThreadingHTTPServer):
    """Takes each refresh token once. `answers` holds, by path, what to say before the usual."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers = {"/api/accounts/deviceauth/token": [(403, {}), (404, {})]}
        self.requests = []
        self.rotations = 0
        self.access_token = access_token()
        self.renewing = threading.Event()

    def answer(self, path, fields, *, form):
        self.requests.append((path, fields))
        if self.answers.get(path):
            return self.answers[path].pop(0)
        match path, fields, form:
            case "/api/accounts/deviceauth/usercode", {"client_id": _}, False:
                return 200, {"device_auth_id": "device", "user_code": "ABCD-1234", "interval": "0"}
            case "/api/accounts/deviceauth/token", {
                "device_auth_id": "device",
                "user_code": "ABCD-1234",
            }, False:
                return 200, {"authorization_code": "code", "code_challenge": "c", "code_verifier": "v"}
            case "/oauth/token", {
                "grant_type": "authorization_code",
                "code": "code",
                "code_verifier": "v",
            }, True:
                return self.tokens()
            case "/oauth/token", {"grant_type": "refresh_token", "refresh_token": token}, False:
                if token == f"REFRESH-{self.rotations}":
                    self.rotations += 1
                    self.renewing.set()
                    time.sleep(0.5)  # Long enough for a rival to come with the same token.
                    return self.tokens()
        return 401, {"error": {"code": "refresh_token_reused", "message": json.dumps(fields)}}

    def tokens(self):
        return 200, {"access_token": self.access_token, "refresh_token": f"REFRESH-{self.rotations}"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        form = self.headers["content-type"] == "application/x-www-form-urlencoded"
        fields = dict(parse_qsl(body)) if form else json.loads(body)
        status, answer = self.server.answer(self.path, fields, form=form)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        threading.Thread(target=issuer.serve_forever, args=(0.02,)).start()
        yield issuer
        issuer.shutdown()


@pytest.fixture
def driver(issuer):
    return Codex(issuer=issuer.url)


def login_file():
    return state_folder() / "logins" / "codex.json"


def saved():
    return json.loads(login_file().read_text())


def log_in(age, base_url=None, renewal="REFRESH-0"):
    save_login(Codex.spec, Credential(KEY, token := access_token(age), renewal), base_url)
    return token


def test_the_device_code_flow_gives_a_private_login(driver, issuer):
    said = []
    save_login(driver.spec, driver.sign_in(said.append), None)
    assert f"{issuer.url}/codex/device" in said[0]
    assert "ABCD-1234" in said[0]
    assert issuer.requests[-1][1]["redirect_uri"] == f"{issuer.url}/deviceauth/callback"
    assert (saved()["value"], saved()["renewal"]) == (issuer.access_token, "REFRESH-0")
    assert login_file().stat().st_mode & 0o077 == 0
    assert find_access(driver).credential == Credential(KEY, issuer.access_token)
    assert issuer.rotations == 0


@pytest.mark.parametrize(
    ("path", "answer", "message"),
    [
        ("/api/accounts/deviceauth/usercode", (404, {}), "HTTP 404"),
        ("/api/accounts/deviceauth/usercode", (200, "a captive portal"), "gave no device_auth_id"),
        ("/api/accounts/deviceauth/token", (400, {}), "HTTP 400"),
        ("/oauth/token", (200, {"access_token": "a"}), "gave no refresh_token"),
        ("/oauth/token", (200, {"access_token": "a", "refresh_token": "r"}), "not the token of a ChatGPT"),
    ],
)
def test_a_failed_sign_in_says_why(driver, issuer, path, answer, message):
    issuer.answers[path] = [answer]
    with pytest.raises(CredentialError, match=message):
        driver.sign_in(print)


def test_a_code_that_is_never_entered_runs_out(driver, monkeypatch):
    monkeypatch.setattr(_chatgpt, "_CODE_MINUTES", 0)
    with pytest.raises(CredentialError, match="not entered"):
        driver.sign_in(print)


def test_other_providers_have_no_browser_sign_in():
    with pytest.raises(UsageError, match="Claude Code has no browser sign-in"):
        Claude().sign_in(print)


def test_a_token_is_renewed_at_half_its_life(driver, issuer):
    log_in(AGEING, "https://gateway.example")
    assert [find_access(driver).credential.value for _ in range(2)] == [issuer.access_token] * 2
    assert (saved()["renewal"], saved()["base_url"]) == ("REFRESH-1", "https://gateway.example")
    assert len(issuer.requests) == 1


def test_a_renewal_without_a_new_refresh_token_keeps_the_old(driver, issuer):
    issuer.answers["/oauth/token"] = [(200, {"access_token": issuer.access_token})]
    log_in(EXPIRED)
    find_access(driver)
    assert (saved()["value"], saved()["renewal"]) == (issuer.access_token, "REFRESH-0")


def test_processes_renew_once_between_them(issuer):
    log_in(EXPIRED)
    code = (
        "from agentcell.workcell.credentials import find_access; from agentcell_codex import Codex;"
        f"print(flush=True); input(); print(find_access(Codex(issuer={issuer.url!r})).credential.value)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    rivals = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(3)]
    for rival in rivals:
        rival.stdout.readline()
    for rival in rivals:
        print(file=rival.stdin, flush=True)
    assert [rival.communicate()[0].strip() for rival in rivals] == [issuer.access_token] * 3
    assert len(issuer.requests) == 1


def test_a_renewal_does_not_undo_a_logout(driver, issuer):
    log_in(EXPIRED)
    (renewal := threading.Thread(target=find_access, args=(driver,))).start()
    assert issuer.renewing.wait(30)
    assert delete_login(driver.spec)
    renewal.join()
    assert not login_file().exists()


def test_an_outage_matters_only_once_the_token_has_expired(driver, issuer):
    issuer.answers["/oauth/token"] = [(503, {})] * 2
    token = log_in(AGEING)
    assert find_access(driver).credential.value == token
    log_in(EXPIRED)
    with pytest.raises(CredentialError, match="HTTP 503"):
        find_access(driver)
    assert find_access(driver).credential.value == issuer.access_token


def test_an_unreachable_issuer_is_named(driver, issuer):
    issuer.shutdown()
    issuer.server_close()
    log_in(EXPIRED)
    with pytest.raises(CredentialError, match=f"Cannot reach {issuer.url}"):
        find_access(driver)


def test_a_revoked_login_names_the_line_to_type_and_no_token(driver):
    log_in(EXPIRED, renewal="REFRESH-SPENT")
    with pytest.raises(CredentialError, match="login codex --browser") as failure:
        find_access(driver)
    assert "REFRESH" not in str(failure.value)


def test_a_version_1_login_opens(driver):
    login_file().parent.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("codex-login-1.json"), login_file())
    access = find_access(driver)
    assert access.credential == Credential(KEY, saved()["value"])
    assert access.base_url == "https://gateway.example/backend-api/codex"


def test_only_the_access_token_reaches_codex_and_it_is_redacted(driver, issuer, make, model, store):
    log_in(EXPIRED, model.url)
    token = issuer.access_token
    search = "grep -rl -e REFRESH-[0-9] -e made-u[p] ~; env | grep -e REFRESH -e made-u[p]; echo searched"
    model.script(Call("exec_command", {"cmd": search}), f"The token is {token}.")
    result = make(driver, approve="all").thread("main").run("Go")
    headers = model.requests[0].headers
    assert (headers["authorization"], headers["chatgpt-account-id"]) == (f"Bearer {token}", "account-7")
    assert result.transcript.steps[0].result.parts[0].text == "searched\n"
    assert result.text == "The token is [redacted]."
    kept = repr((result.raw, store.turn(result.id).events, store.checkpoint(result.id).files))
    assert token not in kept
    assert "REFRESH-1" not in kept


def test_a_token_that_the_service_refuses_fails_at_once(driver, make, model):
    model.script(HTTPError(401))
    with pytest.raises(RunError) as failure:
        make(replace(driver, base_url=model.url, credentials={KEY: access_token()})).run("Hello")
    assert (failure.value.reason, len(model.requests) <= 2) == ("unauthorized", True)


def test_an_api_key_is_not_taken_for_a_token(driver, make, model):
    with pytest.raises(CredentialError, match="not the token of a ChatGPT account"):
        make(replace(driver, base_url=model.url, credentials={KEY: "sk-made-up"})).run("Hello")
