"""The environment of a provider process, built from an allow-list and never from a copy of ours."""

import os
import sys
from pathlib import Path

from agentcell.workcell.launch.wrappers import behind_shim

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
CERTIFICATE_FILES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE")

_LOOPBACK = "127.0.0.1,localhost"
_BYPASS = ("NO_PROXY", "no_proxy")
_PASSED = (
    *("LANG", "LC_ALL", "LC_CTYPE", "TZ"),
    *PROXIES,
    *CERTIFICATE_FILES,
    # Windows cannot start a program without these
    *("COMSPEC", "PATHEXT", "SYSTEMDRIVE", "SYSTEMROOT", "WINDIR"),
)


def base_environment(home: Path, temporary: Path) -> dict[str, str]:
    """Return the variables that every provider gets, before its adapter's own."""
    bypass = os.environ.get("NO_PROXY") or os.environ.get("no_proxy")
    bundle = os.environ.get("SSL_CERT_FILE") or os.environ.get("REQUESTS_CA_BUNDLE", "")
    return {
        "LANG": "C.UTF-8",
        # Node reads only the second, and a Python user has seldom set that one.
        **dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS") if bundle else (), bundle),
        **{name: os.environ[name] for name in _PASSED if name in os.environ},
        "PATH": search_path(),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",  # Or `pip list` would have a refused connection reported.
        # Host tools are served on loopback; through a proxy the provider would silently go without them.
        **dict.fromkeys(_BYPASS, f"{bypass},{_LOOPBACK}" if bypass else _LOOPBACK),
        **dict.fromkeys(("HOME", "USERPROFILE"), str(home)),
        **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary)),
    }


def search_path() -> str:
    """Return the provider's PATH. Its `python` is the notebook's, and its `node` no shim."""
    folders = [str(Path(sys.executable).parent)]
    for folder in os.get_exec_path():
        node = Path(folder, "node")
        folders += [folder] if (real := behind_shim(node)) == node else [str(real.parent), folder]
    return os.pathsep.join(folders)


def proxy_environment(url: str) -> dict[str, str]:
    """Return the variables that name the gateway as the proxy.

    They replace the user's own proxy, whose address may hold a password.
    """
    return dict.fromkeys(PROXIES, url) | dict.fromkeys(_BYPASS, _LOOPBACK)
