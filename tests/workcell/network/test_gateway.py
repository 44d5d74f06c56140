"""The way out of a boundary: to the model with the real key, and to the hosts that are allowed."""

import base64
import json
import socket
import ssl
import subprocess
import threading

import anyio
import pytest

from agentcell import TextDelta, UsageError
from agentcell.workcell.network.hosts import Address, Rule
from agentcell.workcell.sandbox.channels import splice
from agentcell.workcell.workcell import MAX_REFUSALS
from fake_provider import KEY, Fake
from support import notices, require

POST = 'curl -sS --path-as-is -d "{}" -H "x-api-key: $FAKE_KEY"'


@pytest.fixture(autouse=True)
def curl():
    require("curl", "install curl")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A server's context for `model.test`, and the file of its certificate."""
    key, bundle = (tmp_path_factory.mktemp("tls") / name for name in ("key.pem", "bundle.pem"))
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=model.test"
    names = ["-addext", "subjectAltName=DNS:model.test", "-keyout", key, "-out", bundle]
    subprocess.run(
        [require("openssl", "install it"), *command.split(), *names], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(bundle, key)
    return context, bundle


@pytest.fixture
def company(serve, certificate, monkeypatch):
    """A proxy that wants a password, and leads every tunnel to the one TLS server behind it."""
    behind = serve(tls=certificate[0])

    async def tunnel(connection):
        async with (
            await anyio.abc.SocketStream.from_socket(connection.dup()) as near,
            await anyio.connect_tcp("127.0.0.1", behind.port) as far,
        ):
            await splice(near, far)

    def answer(request):
        if request.command != "CONNECT":
            return request.reply(b"BY-PROXY")
        request.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        request.close_connection = True
        return anyio.run(tunnel, request.connection)

    proxy = serve(answer)
    proxy.behind = behind
    for name in ("HTTP_PROXY", "HTTPS_PROXY"):
        monkeypatch.setenv(name, f"http://ada:DECOY%20word@127.0.0.1:{proxy.port}")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate[1]))
    return proxy


def test_the_key_is_added_only_where_a_key_belongs(sh, serve):
    api = serve()
    headers = ["authorization: Bearer $FAKE_KEY", "x-version: $FAKE_KEY", "api-key: $FAKE_KEY!"]
    options = " ".join(f'-H "{header}"' for header in [*headers, "x-http-method-override: DELETE"])
    assert (
        sh(f'{POST} {options} "$FAKE_URL/chat?beta=1"', driver=Fake(base_url=f"{api.url}/v1/")).text
        == "SERVED"
    )
    ((method, path, sent),) = api.seen
    assert (method, path, sent["host"]) == ("POST", "/v1/chat?beta=1", f"127.0.0.1:{api.port}")
    assert {name: value for name, value in sent.items() if KEY in value} == {
        "x-api-key": KEY,
        "authorization": f"Bearer {KEY}",
    }
    assert "x-http-method-override" not in sent


def test_no_other_request_is_forwarded(sh, serve):
    api = serve()
    paths = ["/keys", "/chats", "/chat/../keys", "/chat/%2e%2e/keys", "/chat/..%5ckeys", "/../chat", "x/chat"]
    requests = [*(f'{POST} "${{FAKE_URL}}{path}"' for path in paths), 'curl -s "$FAKE_URL/chat"']
    result = sh("; echo; ".join(requests), driver=Fake(base_url=f"{api.url}/v1"))
    assert [json.loads(line)["error"]["code"] for line in result.text.splitlines()] == [404] * len(requests)
    assert "does not forward POST /v1/keys" in result.text
    assert api.seen == []


def test_a_redirect_is_not_followed_and_a_quoted_key_does_not_come_in(sh, serve):
    elsewhere = serve()
    api = serve(lambda request: request.reply(f"Not {KEY}".encode(), 307, location=f"{elsewhere.url}/{KEY}"))
    result = sh(f'{POST} -i "$FAKE_URL/chat" | tr a-z A-Z', driver=Fake(base_url=api.url))
    assert result.text.count("PLACEHOLDER") == 2
    assert KEY.upper() not in result.text
    assert elsewhere.seen == []


def test_an_answer_streams_and_stops_when_its_reader_leaves(make, serve, bubblewrap):
    left = threading.Event()

    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nFirst words\n")
        request.close_connection = True
        request.rfile.read()
        left.set()

    request = "urllib.request.urlopen(os.environ['FAKE_URL'] + '/chat', b'{}')"
    program = (
        f"import urllib.request; answer = {request}; say(answer.readline().decode()); answer.close(); hang()"
    )
    with make(Fake(base_url=serve(answer).url), boundary=bubblewrap).stream(f">>> {program}") as stream:
        assert next(event for event in stream if isinstance(event, TextDelta)).text == "First words\n"
        assert left.wait(60)


def test_large_bodies_arrive_whole_and_a_connection_is_used_again(sh, serve):
    api = serve(lambda request: request.reply(request.body, port=request.client_address[1]))
    urls = '-o one "$FAKE_URL/chat" -o two "$FAKE_URL/chat"'
    command = (
        f"head -c 20M /dev/urandom > sent; curl -sS -D - --data-binary @sent {urls}; md5sum sent one two"
    )
    lines = sh(command, driver=Fake(base_url=api.url)).text.splitlines()
    first, second = (line for line in lines if line.startswith("port:"))
    assert first == second
    assert len({line.split()[0] for line in lines[-3:]}) == 1


def test_a_model_that_cannot_be_reached_is_named(sh):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        error = json.loads(sh(f'{POST} "$FAKE_URL/chat"', driver=Fake(base_url=f"http://{address}")).text)[
            "error"
        ]
    assert (error["code"], error["message"].startswith(f"Cannot reach {address}: ")) == (502, True)


def test_the_model_and_allowed_hosts_are_reached_through_the_companys_proxy(sh, company):
    others = 'curl -sS -H "x-api-key: $FAKE_KEY" https://model.test/page http://model.test/plain'
    command = f'{POST} "$FAKE_URL/chat"; {others}; env | grep -c DECOY'
    result = sh(command, driver=Fake(base_url="https://model.test"), boundary="bubblewrap allow=model.test")
    assert result.text == "SERVEDSERVEDBY-PROXY0"
    password = "Basic " + base64.b64encode(b"ada:DECOY word").decode()
    assert [(path, headers["proxy-authorization"]) for _, path, headers in company.seen] == [
        (path, password) for path in ("model.test:443", "model.test:443", "http://model.test:80/plain")
    ]
    assert [(path, headers["x-api-key"] == KEY) for _, path, headers in company.behind.seen] == [
        ("/chat", True),
        ("/page", False),
    ]


def test_a_certificate_that_is_not_trusted_gets_no_key(sh, company, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    assert (
        "CERTIFICATE_VERIFY_FAILED"
        in sh(f'{POST} "$FAKE_URL/chat"', driver=Fake(base_url="https://model.test")).text
    )
    assert company.behind.seen == []


def test_a_refused_host_is_told_once_a_turn_with_the_setting_that_allows_it(sh, make, company):
    thread = make(Fake(), boundary="bubblewrap allow=other.test").thread("main")
    for _ in range(2):
        result = sh("curl -sS https://model.test https://model.test", thread)
        (notice,) = notices(result)
    assert "403" in result.text
    assert company.seen == []
    assert notice.startswith("The boundary refused a connection to model.test:443.")
    result = sh("curl -sS https://model.test", boundary=notice.split("'")[1])
    assert (result.text, notices(result)) == ("SERVED", [])
    assert result.transcript.started.openings == ("other.test", "model.test")
    assert len(notices(sh("curl -s 'http://model.test:[1-30]'", thread))) == MAX_REFUSALS


def test_only_the_allowed_port_of_the_hosts_loopback_is_there(sh, serve):
    allowed, closed = serve(), serve()
    command = f"curl -s {allowed.url} {closed.url}; curl -s --noproxy '' {closed.url} > /dev/null"
    result = sh(command, boundary=f"bubblewrap allow=localhost:{allowed.port}")
    assert (result.text, closed.seen) == ("SERVED", [])
    assert f"allow=127.0.0.1:{closed.port}" in notices(result)[0]


def test_a_stalled_reader_holds_up_no_other_connection(make, serve, bubblewrap):
    def flood(request):
        request.close_connection = True
        request.connection.sendall(bytes(2**25))

    full, other = serve(flood), serve()
    steps = [
        f"import socket; stalled = socket.create_connection(('127.0.0.1', {full.port}))",
        r"stalled.send(b'GET / HTTP/1.1\r\n\r\n'); stalled.recv(1)",
        f"say(os.popen('curl -s {other.url}').read())",
        "say(str(len(stalled.makefile('rb').read())))",
    ]
    agent = make(Fake(), boundary=f"{bubblewrap} allow=localhost:{full.port},localhost:{other.port}")
    assert agent.run(">>> " + "; ".join(steps)).text == f"SERVED{2**25 - 1}"


def test_nonsense_on_a_port_ends_only_that_connection(sh, serve):
    send = "printf 'no http\\r\\n\\r\\n' | curl -s telnet://${FAKE_URL#http://} --noproxy '*'"
    assert sh(f'{send}; {POST} "$FAKE_URL/chat"', driver=Fake(base_url=serve().url)).text == "SERVED"


def test_a_driver_without_routes_reaches_its_base_url_and_the_run_says_where_the_key_is(sh, serve):
    class Unrouted(Fake):
        def routes(self, credential, base_url):
            return {}

    api = serve()
    result = sh(f'{POST} "$FAKE_URL/anything"', driver=Unrouted(base_url=api.url))
    assert api.seen[0][2]["x-api-key"] == KEY
    assert notices(result)[0].startswith("FAKE_KEY itself is inside the boundary")


def test_a_base_url_that_is_none_is_refused(sh):
    with pytest.raises(UsageError, match=r"Cannot use model\.test/v1"):
        sh("true", driver=Fake(base_url="model.test/v1"))


@pytest.mark.parametrize(
    ("rule", "url", "allowed"),
    [
        ("Data.test", "https://DATA.test./x", True),
        ("data.test", "http://data.test", True),
        ("data.test", "https://data.test:8443", False),
        ("data.test:8443", "https://data.test:8443", True),
        ("data.test", "https://a.data.test", False),
        ("data.test", "https://data.test@other.test", False),
        ("*.data.test", "https://a.b.data.test", True),
        ("*.data.test", "https://data.test", False),
        ("*.data.test", "https://baddata.test", False),
        ("[::1]:81", "http://[::1]:81", True),
    ],
)
def test_what_a_rule_allows(rule, url, allowed):
    assert Rule.parse(rule).allows(Address.of(url)) == allowed
