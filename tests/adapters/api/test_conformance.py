"""The conformance suite, on each wire."""

import pytest

from agentcell.testing.conformance import ConversationConformance
from agentcell_api import API


class TestChatCompletions(ConversationConformance):
    driver = API()


@pytest.mark.slow
class TestResponses(ConversationConformance):
    driver = API(model="openai-responses:scripted")


@pytest.mark.slow
class TestAnthropic(ConversationConformance):
    driver = API(model="anthropic:scripted")


@pytest.mark.slow
class TestGoogle(ConversationConformance):
    driver = API(model="google:gemini-3-scripted")
