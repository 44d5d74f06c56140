import subprocess
import sys

from agentcell import toolsy
from agentcell.errors import AgentcellError


def test_tool_errors_are_agentcell_errors():
    assert issubclass(toolsy.ToolError, AgentcellError)


def test_a_typed_call_loads_no_slow_library():
    script = """
import sys
from agentcell.toolsy import Registry
def one(): return 1
assert Registry([one]).session().call("one").decode(int) == 1
print(*sorted({"mcp", "mcp_types", "jsonschema", "IPython"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
