"""The model of each vendor, as pydantic-ai has it.

Left alone, an SDK takes its key and address from the environment, and retries in silence. So each is told
all three. They are imported late: each takes up to a second.
"""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from urllib.parse import urlsplit

import anyio.to_thread
import httpx2
from pydantic_ai.models import Model

from agentcell.driver import InProcessSetup
from agentcell.errors import CredentialError, NotInstalledError, SetupError, UsageError
from agentcell_api._vendors import VENDORS, split_model

_NO_KEY = "none"
"""For a server that needs no key. The SDKs insist on one."""
_GOOGLE_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"


def make_model(setup: InProcessSetup, http: httpx2.AsyncClient, opened: AsyncExitStack) -> Model:
    """Make the model. This blocks. What has to be closed with it goes on `opened`."""
    prefix, name = split_model(setup.model)
    key, url = setup.credential.value if setup.credential else None, setup.base_url or VENDORS[prefix].url
    try:
        match prefix:
            case "anthropic":
                return _anthropic(name, key, url, http)
            case "google":
                return _google(name, key, url, http)
            case "vertex":
                return _vertex(name, url, http)
            case "bedrock":
                return _bedrock(name, key, url, opened)
            case "azure":
                return _azure(name, key, url, http, opened)
            case "ollama":
                return _ollama(name, key, url, http)
        # Other servers have Chat Completions, and few of them more.
        responses = prefix == "openai-responses" or (prefix == "openai" and not setup.base_url)
        return _openai(name, key, url, http, responses=responses)
    except ImportError as error:
        problem = f"{prefix}: models need a library that does not load ({error.__cause__ or error})"
        raise NotInstalledError(f'{problem}. Run `pip install "agentcell[api]"`.') from error


def _openai(
    name: str, key: str | None, url: str | None, http: httpx2.AsyncClient, *, responses: bool
) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    client = AsyncOpenAI(api_key=key or _NO_KEY, base_url=url, http_client=http, max_retries=0)
    provider = OpenAIProvider(openai_client=client)
    if responses:  # That API would keep a copy of every conversation.
        unstored = OpenAIResponsesModelSettings(openai_store=False)
        return OpenAIResponsesModel(name, provider=provider, settings=unstored)
    return OpenAIChatModel(name, provider=provider)


def _ollama(name: str, key: str | None, url: str | None, http: httpx2.AsyncClient) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    client = AsyncOpenAI(api_key=key or _NO_KEY, base_url=url, http_client=http, max_retries=0)
    return OllamaModel(name, provider=OllamaProvider(openai_client=client))


def _anthropic(name: str, key: str | None, url: str | None, http: httpx2.AsyncClient) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(api_key=key or _NO_KEY, base_url=url, http_client=http, max_retries=0)
    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=client))


def _google(name: str, key: str | None, url: str | None, http: httpx2.AsyncClient) -> Model:
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel(name, provider=GoogleProvider(api_key=key or _NO_KEY, base_url=url, http_client=http))


def _vertex(name: str, url: str | None, http: httpx2.AsyncClient) -> Model:
    import google.auth
    from google.auth.exceptions import GoogleAuthError
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    advice = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
    with _signing_in("Google", GoogleAuthError, advice):
        credentials, project = google.auth.default(scopes=[_GOOGLE_SCOPE])
    if not project:
        raise SetupError("Vertex AI needs a project. Set GOOGLE_CLOUD_PROJECT.")
    location = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    provider = GoogleCloudProvider(
        credentials=credentials, project=project, location=location, base_url=url, http_client=http
    )
    return GoogleModel(name, provider=provider)


def _bedrock(name: str, key: str | None, url: str | None, opened: AsyncExitStack) -> Model:
    import boto3
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError
    from pydantic_ai.models.bedrock import BedrockConverseModel
    from pydantic_ai.providers.bedrock import BedrockProvider

    config = Config(
        signature_version=UNSIGNED if key else "v4",
        retries={"total_max_attempts": 1},
        read_timeout=1200,
        max_pool_connections=64,
    )
    advice = "Set AWS_PROFILE, run `aws sso login`, or set AWS_BEARER_TOKEN_BEDROCK."
    with _signing_in("AWS", (BotoCoreError, ClientError), advice):
        session = boto3.Session(region_name=os.environ.get("AWS_REGION"))
        if not key:
            if not (identity := session.get_credentials()):
                raise NoCredentialsError
            identity.get_frozen_credentials()  # Assumes the role, if it is one.
        try:
            client = session.client("bedrock-runtime", endpoint_url=url, config=config)
        except NoRegionError:
            raise SetupError("Bedrock needs a region. Set AWS_REGION, or give your profile one.") from None
    opened.callback(client.close)
    if key:
        client.meta.events.register(
            "before-send", lambda request, **_: request.headers.update(Authorization=f"Bearer {key}")
        )
    return BedrockConverseModel(name, provider=BedrockProvider(bedrock_client=client))


def _azure(
    name: str, key: str | None, url: str | None, http: httpx2.AsyncClient, opened: AsyncExitStack
) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    if not url:
        raise UsageError("An azure: model needs base_url=, as in https://RESOURCE.openai.azure.com.")
    url = url if urlsplit(url).path.strip("/") else f"{url.rstrip('/')}/openai/v1"
    client = AsyncOpenAI(api_key=key or _azure_tokens(opened), base_url=url, http_client=http, max_retries=0)
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=client))


def _azure_tokens(opened: AsyncExitStack) -> Callable[[], Awaitable[str]]:
    """Return the source of tokens for Azure's default credential. It renews them as they run out."""
    from azure.core.exceptions import AzureError
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    advice = "Run `az login`, or set AZURE_OPENAI_API_KEY."
    with _signing_in("Azure", ValueError, advice):
        opened.callback((credential := DefaultAzureCredential()).close)
    source, one_at_a_time = get_bearer_token_provider(credential, _AZURE_SCOPE), anyio.CapacityLimiter(1)

    async def token() -> str:
        with _signing_in("Azure", (AzureError, ValueError), advice):
            return await anyio.to_thread.run_sync(source, abandon_on_cancel=True, limiter=one_at_a_time)

    return token


@contextmanager
def _signing_in(
    cloud: str, failures: type[Exception] | tuple[type[Exception], ...], advice: str
) -> Iterator[None]:
    try:
        yield
    except failures as error:
        cause = " ".join(str(error).split())[:400].rstrip(".")
        raise CredentialError(f"Cannot sign in to {cloud}: {cause}. {advice}") from error
