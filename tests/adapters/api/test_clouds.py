"""The identities of AWS, Google and Azure, made up, on stand-ins for their token services and models."""

import hashlib
import hmac
import json
import re
import socket
import ssl
import struct
import subprocess
import threading
import zlib
from urllib.parse import parse_qs, quote

import jwt
import pytest
from cryptography.hazmat.primitives import serialization

from agentcell import CredentialError, RunError, SetupError, Usage
from agentcell.testing import Call
from agentcell_api import API
from support import require

TOKEN = "made-up-token-of-a-cloud"


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Switches off each cloud's search for its metadata service, and refuses any host but this one."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr("google.auth.compute_engine._metadata._NO_GCE_CHECK", True)  # It is read on import.
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "WorkloadIdentityCredential")
    monkeypatch.setattr("google.auth._cloud_sdk.get_project_id", lambda: None)  # It would run `gcloud`.
    others, look_up = [], socket.getaddrinfo

    def guarded(host, *rest, **options):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            others.append(host)
            raise socket.gaierror(f"{host} is not on loopback")
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert others == []


@pytest.fixture(scope="module")
def key_pair(tmp_path_factory):
    """A private key, and a certificate of it for loopback."""
    key, certificate = (tmp_path_factory.mktemp("tls") / name for name in ("key.pem", "certificate.pem"))
    command = [require("openssl", "install openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
    command += ["-subj", "/CN=stand-in", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    return key, certificate


def form(request):
    return {name: value for name, (value,) in parse_qs(request.body.decode()).items()}


def set_all(monkeypatch, **variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def stock() -> str:
    return "SEVEN-TINS"


ROLE = f"""<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
<AccessKeyId>MADEUPKEYID</AccessKeyId><SecretAccessKey>made-up-secret</SecretAccessKey>
<SessionToken>{TOKEN}</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>""".encode()
TOKENS = {"inputTokens": 100, "outputTokens": 20, "totalTokens": 120}


def event_frame(kind, payload):
    """One message of AWS's binary event stream."""
    pairs = {b":event-type": kind.encode(), b":message-type": b"event"}.items()
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in pairs)
    body = json.dumps(payload).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def bedrock(request):
    if request.path.endswith("/converse"):
        message = {"role": "assistant", "content": [{"text": "Whole."}]}
        return 200, {"output": {"message": message}, "stopReason": "end_turn", "usage": TOKENS}
    if b"SEVEN-TINS" in request.body:
        events, stop = (
            [("contentBlockDelta", {"delta": {"text": word}}) for word in ("Seven ", "tins.")],
            "end_turn",
        )
    else:
        start = {"start": {"toolUse": {"toolUseId": "1", "name": "stock"}}}
        events, stop = [("contentBlockStart", start)], "tool_use"
    events = [(kind, {"contentBlockIndex": 0, **body}) for kind, body in (*events, ("contentBlockStop", {}))]
    events += [("messageStop", {"stopReason": stop}), ("metadata", {"usage": TOKENS})]
    return 200, b"".join(event_frame(*event) for event in events)


def is_signed(request, secret):
    """Check a Signature Version 4, as the service would."""
    pattern = r"Credential=\w+/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    scope, names, signature = re.search(pattern, request.headers["authorization"]).groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = ["POST", quote(request.path), "", headers, names, hashlib.sha256(request.body).hexdigest()]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for text in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"):
        key = hmac.digest(key, text.encode(), "sha256")
    return key.hex() == signature and scope.endswith("/eu-west-1/bedrock/aws4_request")


@pytest.mark.slow
def test_bedrock_assumes_a_role_once_and_signs_with_it(make, stand_in, monkeypatch, tmp_path):
    sts, runtime = stand_in(lambda _: (200, ROLE)), stand_in(bedrock)
    (tmp_path / "token").write_text("made-up-web-identity")
    set_all(
        monkeypatch,
        AWS_REGION="eu-west-1",
        AWS_ROLE_ARN="arn:aws:iam::000000000000:role/made-up",
        AWS_WEB_IDENTITY_TOKEN_FILE=tmp_path / "token",
        AWS_ENDPOINT_URL_STS=sts.url,
    )
    driver = API(model="bedrock:made.up-v1:0", base_url=runtime.url)
    result = make(driver, tools=[stock]).thread("main").run("Go")
    assert (result.text, result.usage) == ("Seven tins.", Usage(200, 40))
    assert make(driver).map("Label", ["a", "b"]).values == ["Whole."] * 2
    assert [form(request)["WebIdentityToken"] for request in sts.requests] == ["made-up-web-identity"]
    assert [is_signed(request, "made-up-secret") for request in runtime.requests] == [True] * 4
    assert {request.headers["x-amz-security-token"] for request in runtime.requests} == {TOKEN}


@pytest.mark.slow
def test_a_bedrock_key_wins_over_the_identity_and_a_refusal_is_typed(make, stand_in, monkeypatch):
    runtime = stand_in(
        lambda _: (403, {"message": "No access"}, {"x-amzn-errortype": "AccessDeniedException"})
    )
    set_all(monkeypatch, AWS_REGION="eu-west-1", AWS_ACCESS_KEY_ID="MADEUP", AWS_SECRET_ACCESS_KEY="made-up")
    driver = API(model="bedrock:m", base_url=runtime.url)
    with pytest.raises(RunError, match=r"No access.*your AWS identity") as failure:
        make(driver).run("Go")
    assert failure.value.reason == "unauthorized"
    with pytest.raises(RunError, match="AWS_BEARER_TOKEN_BEDROCK"):
        make(API(**vars(driver) | {"credentials": {"AWS_BEARER_TOKEN_BEDROCK": TOKEN}})).run("Go")
    assert runtime.requests[-1].headers.get_all("authorization") == [f"Bearer {TOKEN}"]
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(SetupError, match="Set AWS_REGION"):
        make(driver).run("Go")


@pytest.mark.slow
def test_stop_does_not_wait_for_bedrock(make, stand_in, monkeypatch):
    def slowly(request):
        reached.set()
        assert released.wait(30)
        return bedrock(request)

    reached, released = threading.Event(), threading.Event()
    set_all(monkeypatch, AWS_REGION="eu-west-1", AWS_BEARER_TOKEN_BEDROCK=TOKEN)
    stream = make(API(model="bedrock:m", base_url=stand_in(slowly).url)).stream("Go")
    assert reached.wait(30)
    stream.cancel()
    with pytest.raises(RunError, match="Stopped"):
        stream.result()
    released.set()


@pytest.fixture
def service_account(stand_in, key_pair, monkeypatch, tmp_path):
    """Google's token service, which an account in the default credentials names."""
    service = stand_in(lambda _: (200, {"access_token": TOKEN, "expires_in": 3600}))
    account = {
        "type": "service_account",
        "project_id": "made-up-project",
        "client_email": "agent@example.org",
        "private_key": key_pair[0].read_text(),
        "token_uri": service.url,
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    set_all(
        monkeypatch,
        GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "account.json",
        GOOGLE_CLOUD_LOCATION="europe-west4",
    )
    return service


@pytest.mark.slow
def test_vertex_signs_in_with_the_default_credentials(
    make, fake_model, service_account, key_pair, monkeypatch
):
    monkeypatch.setenv("GOOGLE_API_KEY", "DECOY-VALUE")
    fake_model.script(Call("stock"), "Seven.")
    assert make(fake_model.driver(API(model="vertex:gemini-3-m")), tools=[stock]).run("Go").text == "Seven."
    public = serialization.load_pem_private_key(key_pair[0].read_bytes(), None).public_key()
    (assertion,) = (form(request)["assertion"] for request in service_account.requests)
    assert (
        jwt.decode(assertion, public, ["RS256"], options={"verify_aud": False})["iss"] == "agent@example.org"
    )
    for request in fake_model.requests:
        assert "/projects/made-up-project/locations/europe-west4/" in request.path
        assert request.headers["authorization"] == f"Bearer {TOKEN}"
        assert "DECOY" not in json.dumps(request.headers)


@pytest.mark.slow
def test_an_account_that_google_refuses_is_unauthorized(make, fake_model, service_account):
    service_account.answer = lambda _: (400, {"error": "invalid_grant"})
    with pytest.raises(RunError, match="used Google's default credentials") as failure:
        make(fake_model.driver(API(model="vertex:m"))).run("Go")
    assert (failure.value.reason, fake_model.requests) == ("unauthorized", [])


@pytest.fixture
def entra(stand_in, key_pair, monkeypatch, tmp_path):
    """Azure's token service, which a workload identity names. It has to speak TLS."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(key_pair[1], key_pair[0])
    service = stand_in(
        lambda _: (200, {"access_token": TOKEN, "expires_in": 3600, "token_type": "Bearer"}), tls
    )
    (tmp_path / "token").write_text("made-up-federated-token")
    set_all(
        monkeypatch,
        AZURE_AUTHORITY_HOST=service.url,
        AZURE_TENANT_ID="made-up-tenant",
        AZURE_CLIENT_ID="made-up-client",
        AZURE_FEDERATED_TOKEN_FILE=tmp_path / "token",
        REQUESTS_CA_BUNDLE=key_pair[1],
    )
    return service


@pytest.mark.slow
def test_azure_signs_in_once_with_the_default_credential(make, fake_model, entra):
    driver = API(model="azure:my-deployment", base_url=fake_model.url.removesuffix("/scripted-model"))
    fake_model.script(*["Yes."] * 3)
    assert make(driver).map("Label", ["a", "b", "c"]).values == ["Yes."] * 3
    (asked,) = map(form, entra.requests)
    assert asked["client_assertion"] == "made-up-federated-token"
    assert asked["scope"] == "https://cognitiveservices.azure.com/.default"
    sent = {(r.path, r.body["model"], r.headers["authorization"]) for r in fake_model.requests}
    assert sent == {("/openai/v1/chat/completions", "my-deployment", f"Bearer {TOKEN}")}


@pytest.mark.slow
def test_an_identity_that_azure_refuses_is_a_credential_error(make, fake_model, entra):
    entra.answer = lambda _: (400, {"error": "invalid_client", "error_description": "No such client"})
    with pytest.raises(CredentialError, match=r"Cannot sign in to Azure.*az login"):
        make(API(model="azure:m", base_url=fake_model.url)).run("Go")
    assert fake_model.requests == []


@pytest.mark.parametrize("name", ["openai:m", "google:m", "anthropic:m"])
@pytest.mark.slow
def test_an_identity_is_used_only_when_the_model_names_its_cloud(
    make, fake_model, service_account, entra, name, monkeypatch
):
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
    make(API(model=name, base_url=fake_model.url)).run("Go")
    assert service_account.requests + entra.requests == []


@pytest.mark.parametrize(
    ("cloud", "advice"), [("bedrock", "aws sso"), ("vertex", "gcloud"), ("azure", "az login")]
)
@pytest.mark.slow
def test_with_no_identity_it_says_how_to_get_one(make, fake_model, monkeypatch, cloud, advice):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with pytest.raises(CredentialError, match=advice):
        make(API(model=f"{cloud}:m", base_url=fake_model.url)).run("Go")
    assert fake_model.requests == []
