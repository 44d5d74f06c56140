import pytest

from agentcell.toolsy import Registry, ToolError


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def session_of():
    """Make a session of some tools, with a registry's options."""
    return lambda *tools, **options: Registry(tools, **options).session()


@pytest.fixture
def raises_code():
    """Like `pytest.raises`, for a ToolError with this code."""
    return lambda code, match=None: pytest.raises(ToolError, match=match, check=lambda e: e.code == code)
