"""A proxy or certificate setting that the gateway cannot use is named, with its fix."""

import base64
import traceback

import pytest

from agentcell import SetupError, cli
from fake_provider import Fake
from support import notices, require, supervisors

BAD_SETTINGS = [
    ("SSL_CERT_FILE", "/no/such/bundle.pem", "Set SSL_CERT_FILE to a PEM file"),
    ("REQUESTS_CA_BUNDLE", __file__, "Set REQUESTS_CA_BUNDLE to a PEM file"),
    ("HTTPS_PROXY", "socks5://ada:DECOY@127.0.0.1:1080", "HTTPS_PROXY: it names a SOCKS proxy"),
    ("HTTPS_PROXY", "http://ada:DECOY@127.0.0.1:port", "HTTPS_PROXY: it names no valid URL"),
    ("HTTPS_PROXY", "http://ada:DECOY/word@127.0.0.1:3128", "percent-encoded"),
    ("HTTPS_PROXY", "http://[", "HTTPS_PROXY: it names no valid URL"),
]


@pytest.mark.parametrize(("variable", "value", "advice"), BAD_SETTINGS)
def test_a_run_that_needs_the_setting_fails_at_once(make, bubblewrap, monkeypatch, variable, value, advice):
    agent, before = make(Fake(base_url="https://model.test"), boundary=bubblewrap), set(supervisors())
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=advice) as failure:
        agent.run("Hello")
    assert "DECOY" not in "".join(traceback.format_exception(failure.value))
    assert set(supervisors()) <= before
    monkeypatch.delenv(variable)
    assert agent.run("Hello").text == "Hello"


def test_a_setting_that_only_an_allowed_host_needs_is_a_notice(sh, monkeypatch):
    require("curl", "install curl")
    monkeypatch.setenv("HTTPS_PROXY", "socks5://127.0.0.1:1080")
    result = sh("curl -sS https://data.test https://data.test", boundary="bubblewrap allow=data.test")
    (notice,) = notices(result)
    assert "502" in result.text
    assert notice.startswith("A connection to data.test:443 failed. The gateway cannot use HTTPS_PROXY")


def test_a_proxy_password_may_hold_any_letter(sh, serve, monkeypatch):
    require("curl", "install curl")
    proxy = serve()
    monkeypatch.setenv("HTTP_PROXY", f"http://ada:w%C3%B6rd@127.0.0.1:{proxy.port}")
    assert sh("curl -sS http://data.test", boundary="bubblewrap allow=data.test").text == "SERVED"
    assert (
        proxy.seen[0][2]["proxy-authorization"] == f"Basic {base64.b64encode('ada:wörd'.encode()).decode()}"
    )


def test_the_doctor_names_both_kinds_of_setting(bubblewrap, monkeypatch, capsys):
    monkeypatch.setattr("agentcell.cli.doctor.provider_names", list)
    monkeypatch.setenv("AGENTCELL_BOUNDARY", bubblewrap)
    for variable, value, _ in BAD_SETTINGS[:3]:
        monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError):
        cli.execute(["doctor"])
    report = capsys.readouterr().out
    assert [advice in report for _, _, advice in BAD_SETTINGS[:3]] == [True] * 3
    assert "DECOY" not in report
