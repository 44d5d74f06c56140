"""The conformance suite, on each wire."""

from agentcell.testing.conformance import ConversationConformance
from agentcell_api import API


class TestChatCompletions(ConversationConformance):
    driver = API()


class TestResponses(ConversationConformance):
    driver = API(model="openai-responses:scripted")


class TestAnthropic(ConversationConformance):
    driver = API(model="anthropic:scripted")


class TestGoogle(ConversationConformance):
    driver = API(model="google:gemini-3-scripted")
