"""The vendors that a model's name may begin with, and how each is signed in to. It imports no SDK."""

from dataclasses import dataclass

from agentcell.errors import UsageError


@dataclass(frozen=True)
class Vendor:
    """One API.

    Args:
        keys: The keys that it takes, best first. No other key is ever sent to it.
        url: Its address, if that is the same for everybody.
        identity: What signs in when there is no key.
    """

    keys: tuple[str, ...]
    url: str | None = None
    identity: str | None = None


_OPENAI = Vendor(("OPENAI_API_KEY",), "https://api.openai.com/v1")
VENDORS = {
    "openai": _OPENAI,
    "openai-chat": _OPENAI,
    "openai-responses": _OPENAI,
    "anthropic": Vendor(("ANTHROPIC_API_KEY",), "https://api.anthropic.com"),
    "google": Vendor(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "https://generativelanguage.googleapis.com"),
    "ollama": Vendor(("OLLAMA_API_KEY",), "http://localhost:11434/v1", "none needed"),
    "bedrock": Vendor(("AWS_BEARER_TOKEN_BEDROCK",), identity="your AWS identity"),
    "vertex": Vendor((), identity="Google's default credentials"),
    "azure": Vendor(("AZURE_OPENAI_API_KEY",), identity="Azure's default credential"),
}
DEFAULT_MODEL = "AGENTCELL_API_MODEL"
"""The variable that names the model, where nothing else does."""
ANY_LOCAL_MODEL = "openai:default"
"""What a `base_url` is asked for when no model is named. A server with one model ignores the name."""

_NAMES = ", ".join(VENDORS)
NO_MODEL = (
    "The api provider needs a model. Name one as VENDOR:NAME, with `--model` in a cell, API(model=...) or "
    f"the variable {DEFAULT_MODEL}. The vendors are {_NAMES}."
)


def split_model(model: str | None) -> tuple[str, str]:
    """Return the vendor in a model's name, and the rest. Raises `UsageError` if either is missing."""
    if not model:
        raise UsageError(NO_MODEL)
    prefix, _, name = model.partition(":")
    if prefix not in VENDORS or not name.strip():
        raise UsageError(
            f"Write the model {model!r:.80} as VENDOR:NAME, where the vendor is one of {_NAMES}. "
            "For any other server that speaks OpenAI's API, use openai:NAME with a base_url."
        )
    return prefix, name
