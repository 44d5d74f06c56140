"""The public surface. A name that is added here is a promise, and one that is removed breaks somebody."""

import importlib
import subprocess
import sys

import pytest

import agentcell

PUBLIC = {
    "agentcell": """
        Agent AgentcellError ApprovalClosedError ApprovalRequest ApprovalResolved CredentialError Driver
        Event Lease MapError MapProgress MapResult ModelChosen NotInstalledError Notice PlanUpdated Result
        ResumeError Retrying RunError RunFinished RunStarted Runner SQLStore SetupError Skill StoreError
        Stream TextDelta ThinkingDelta Thread ThreadBusyError ThreadInfo ThreadStore ToolAction ToolCall
        ToolError ToolProgress ToolResult Turn UnknownProviderError UnsavedTurnError
        UnsupportedProviderError Usage UsageError UsageReported UserMessage tool ReplayError
    """,
    "agentcell.driver": """
        Account Cause Fetch
        Answer ApprovalResolved Ask Category Checkpoint Connection Credential Driver Event HOST_SERVER
        HOST_TOOL_MS Host InProcessDriver InProcessSetup Launch MCPServer MODEL Message ModelChosen Notice
        Part Peer PlanUpdated Prompt ToolHost
        ProviderError ProviderSpec RPCError Reason Retrying Reusable Route RunFinished RunStarted Setup
        Steerable Task TextDelta ThinkingDelta ToolAction ToolCall ToolProgress ToolResult Usage
        UsageReported UserMessage Wire WireError
        arguments_preview command_preview content_part diff_preview open_below parse_message
        permission_ask question_ask short_path side_tasks whole_lines
    """,
    "agentcell.notebook": "Chat",
    "agentcell.testing": "Call HTTPError Hold ModelRequest ScriptedModel Think",
    "agentcell.testing.conformance": "Conformance ConversationConformance",
    "agentcell.toolsy": """
        Budget Call CallContext CallParser Chunk Extractor Halt Idempotency Logging MCPTools Manifest
        ManifestSet Middleware Outcome Pause Policy Proceed Progress Registry RegistryBuilder RunEnv Session
        StateCodec Tool ToolError Truncation UIAction Yield background dump_history load_history tool
        truncate
    """,
    "agentcell_acp": "ACP Session Turn",
    "agentcell_api": "API",
    "agentcell_claude": "Claude",
    "agentcell_codex": "Codex",
    "agentcell_copilot": "Copilot",
    "agentcell_gemini": "Gemini",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_names_are_pinned_and_exist(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == sorted(PUBLIC[name].split())
    assert [each for each in module.__all__ if not hasattr(module, each)] == []


def test_nothing_else_is_offered():
    assert dir(agentcell) == sorted(agentcell.__all__)
    assert not hasattr(agentcell, "Options")


def test_every_error_is_an_agentcell_error():
    errors = [getattr(agentcell, name) for name in agentcell.__all__ if name.endswith("Error")]
    assert {issubclass(error, agentcell.AgentcellError) for error in errors} == {True}


@pytest.mark.parametrize(
    ("statement", "spared"),
    [
        ("import agentcell", {"pydantic", "anyio", "sqlalchemy", "mcp", "IPython"}),
        ("from agentcell import Agent; Agent('claude')", {"sqlalchemy", "mcp", "IPython", "pandas"}),
    ],
)
def test_a_name_costs_only_the_imports_that_it_needs(statement, spared):
    script = f"{statement}; import sys; print(*sys.modules)"
    assert spared.isdisjoint(subprocess.check_output([sys.executable, "-c", script], text=True).split())
