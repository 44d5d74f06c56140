"""The next step after a failed turn, for its cause and for the way that the person signed in."""

import re
import shlex

from agentcell.driver import InProcessDriver, ProviderError
from agentcell.workcell.credentials import FROM_DRIVER, FROM_ENVIRONMENT, NONE_NEEDED
from agentcell.workcell.plan import Plan
from agentcell.workcell.redaction import bare_url

_A_MODEL = "with `-m MODEL` in a cell, or model= in Python"
_BY_CAUSE = {
    "billing": "The credit or quota is used up, so a retry will not help. Check your plan and billing.",
    "country": (
        "The vendor does not serve the country that the request came from, whatever the key. "
        "Check where your proxy or VPN comes out, or use another provider."
    ),
    "no_answer": f"It may have refused. Ask in another way, or choose another model {_A_MODEL}.",
    "no_quota": (
        "The plan has no quota at all for this model, so waiting will not help. "
        f"Choose a smaller one, such as a Flash model, {_A_MODEL}; or turn on billing."
    ),
    "overloaded": f"The vendor is overloaded. Run it again later, or choose another model {_A_MODEL}.",
    "permission": (
        "The account may not do this, or not from this country or network. Check its right to the model "
        f"with the vendor or your administrator, or choose another {_A_MODEL}."
    ),
    "unknown_model": f"Check the model's name, and give it {_A_MODEL}.",
}
_BY_REASON = {
    "rate_limited": "Run it again once the limit has lifted, or choose another model.",
    "model_unavailable": "Check your network and the provider's status, then run it again.",
    "provider_crash": "Run it again. If it repeats, `%agentcell doctor` checks the installation.",
    "invalid_output": "Its text is in the result. Ask more plainly, or loosen the type.",
}
_UNTRUSTED = re.compile(r"certificate verif|self.signed cert", re.IGNORECASE)
_TRUST = (
    "If your company inspects traffic, set SSL_CERT_FILE to the PEM file of its authority, "
    "and restart Jupyter."
)


def advice_for(failure: ProviderError, plan: Plan) -> str | None:
    """Return what to do about a failure, or `None` if its own message has to say that."""
    if failure.cause == "unknown_model" and plan.access.base_url:
        return f"{_BY_CAUSE[failure.cause]} If it is right, check the base_url, and whether it ends in /v1."
    if failure.cause == "permission" and (access := plan.access).source != NONE_NEEDED:
        used = access.credential.name if access.credential else access.source
        return f"The run used {used}. {_BY_CAUSE[failure.cause]}"
    if failure.cause:
        return _BY_CAUSE[failure.cause]
    if failure.reason == "unauthorized":
        return _sign_in_again(plan)
    if failure.reason == "model_unavailable" and _UNTRUSTED.search(str(failure)):
        return _TRUST
    return _BY_REASON.get(failure.reason)


def _sign_in_again(plan: Plan) -> str:
    spec, access = plan.driver.spec, plan.access
    if not spec.credentials:
        return f"The sign-in of {spec.title}, which is its own, was refused. Renew it."
    login = _login_command(plan)
    if not access.credential:
        if access.source == NONE_NEEDED:
            return f"No key was sent. Give that server's: `{login}`."
        return f"The run used {access.source}. Sign in to that cloud again."
    refused = f"The credential {access.credential.name} (from {access.source}) was refused."
    if access.source == FROM_DRIVER:
        return f"{refused} Give a valid one there: it wins over any login."
    if access.source == FROM_ENVIRONMENT:
        return f"{refused} Correct that variable, or save a login, which wins over it: `{login}`."
    return f"{refused} Replace it: `{login}`."


def _login_command(plan: Plan) -> str:
    """Return the command that saves the same kind of key for the same address.

    Without the address, a gateway's key would go to the vendor.
    """
    driver, spec, access = plan.driver, plan.driver.spec, plan.access
    words = ["%agentcell", "login", spec.name]
    key = access.credential.name if access.credential else None
    if not key and isinstance(driver, InProcessDriver):
        key = next(iter(driver.keys_for(plan.model)), None)
    if key and key == spec.browser_key:
        words.append("--browser")
    elif key and key != spec.keys_for(access.base_url)[0]:
        words += ["--key", key]
    if url := access.base_url:  # One that holds a secret is not shown, and without it would not work.
        words += ["--base-url", url if bare_url(url) == url else "URL"]
    return shlex.join(words)
