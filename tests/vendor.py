"""A stand-in on loopback that a real CLI takes for its vendor.

It is the proxy in `HTTPS_PROXY`. It ends TLS with an authority of its own, and answers every host itself:
nothing is passed on to the host that was asked for. The replies of models are the scripted model's.
"""

import base64
import json
import ssl
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import trustme

_AUTHORITY = trustme.CA()
_DIRECT = build_opener(ProxyHandler({}))
_BEDROCK_PATHS = ("/invoke-with-response-stream", "/invoke")
_MODEL_PATHS = ("/v1/messages", "/responses", "/chat/completions", "enerateContent", *_BEDROCK_PATHS)
_CAPABILITIES = {
    "supports": {"streaming": True, "tool_calls": True},
    "limits": {"max_context_window_tokens": 99_000},
}
_WORKSPACE = {
    "id": "account-7",
    "workspace_backend_origin": "https://chatgpt.com",
    "account_routing_override": "NO_CONSTRAINT",
}
_ACCOUNTS = {
    "api.github.com/copilot_internal/user": (
        200,
        {"login": "ada", "endpoints": {"api": "https://api.business.githubcopilot.com"}},
    ),
    "api.business.githubcopilot.com/models": (
        200,
        {"data": [{"id": "gpt-5.4", "name": "GPT-5.4", "capabilities": _CAPABILITIES}]},
    ),
    "chatgpt.com/backend-api/wham/config/bundle": (200, {}),
    "chatgpt.com/backend-api/wham/accounts/check": (200, {"accounts": [_WORKSPACE]}),
}


def chatgpt_token(plan="plus"):
    account = {"chatgpt_account_id": "account-7", "chatgpt_user_id": "user-7", "chatgpt_plan_type": plan}
    claims = json.dumps({"exp": 2**32, "https://api.openai.com/auth": account}).encode()
    return f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.made-up"


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    path: str
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def is_for_model(self):
        return self.method == "POST" and self.path.endswith(_MODEL_PATHS)

    def __str__(self):
        return f"{self.method} {self.host}{self.path}"


class Vendor(ThreadingHTTPServer):
    """Every vendor at once.

    Attributes:
        pages: The reply for a host and path, as in `api.github.com/copilot_internal/user`. A reply is a
            status, a body and maybe headers.
        intercept: Makes the reply to a request for a model, or `None` to leave it to the scripted model.
    """

    def __init__(self, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.pages = dict(_ACCOUNTS)
        self.intercept = lambda request: None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def model_requests(self):
        return [request for request in self.requests if request.is_for_model]

    def environment(self, folder):
        """The variables that lead to it. The authority's certificate is written into `folder`."""
        _AUTHORITY.cert_pem.write_to_path(bundle := str(folder / "authority.pem"))
        return {"HTTPS_PROXY": f"http://127.0.0.1:{self.server_port}", "SSL_CERT_FILE": bundle}

    def answer(self, request):
        self.requests.append(request)
        if page := self.pages.get(request.host + request.path):
            return page
        if not request.is_for_model:
            return 404, {}
        return self.intercept(request) or self.scripted(request)

    def scripted(self, request):
        # Bedrock frames its streams in its own way. Without one, the CLI asks again for a whole reply.
        if request.path.endswith(_BEDROCK_PATHS[0]):
            return 404, {}
        path, body = request.path, request.body
        if path.endswith(_BEDROCK_PATHS):
            path, body = "/v1/messages", json.dumps(json.loads(body) | {"model": "claude-x"}).encode()
        try:
            reply = _DIRECT.open(self.model.url + path, body)
        except HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read(), {"content-type": reply.headers["content-type"]}

    def close(self):
        self.shutdown()
        self.server_close()


@cache
def _tls(host):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    _AUTHORITY.issue_cert(host).configure_cert(context)
    return context


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # The CLI has hung up.
            super().handle()

    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with _tls(self.path.rpartition(":")[0]).wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)
        self.close_connection = True

    def do_GET(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, headers["host"], self.path.partition("?")[0], headers, body)
        status, content, *more = self.server.answer(request)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | dict(*more)).items():
            self.send_header(name, value)
        self.send_header("content-length", len(content))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_HEAD = do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
