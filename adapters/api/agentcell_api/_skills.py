"""The tool with which the model reads a skill, since it has no files to find one in."""

from collections.abc import Mapping
from typing import Any

import yaml
from pydantic_ai.tools import ToolDefinition

from agentcell.driver import Host, Part, ToolCall, ToolResult

TOOL = "agentcell__read_skill"
_MAIN = "SKILL.md"
_MOST_CHARACTERS = 100_000


def skill_tool(files: Mapping[str, bytes]) -> ToolDefinition:
    """Return the tool. Its description lists the skills."""
    lines = ["Read a skill before you do work that it is for. You cannot run its scripts. The skills are:"]
    for path, content in files.items():
        name, _, file = path.partition("/")
        if file == _MAIN:
            front_matter = yaml.safe_load(content.decode().partition("\n---\n")[0])
            lines.append(f"- {name}: {front_matter['description']}")
    properties = {
        "name": {"type": "string"},
        "file": {"type": "string", "description": f"A file that the skill mentions. By default, {_MAIN}."},
    }
    schema = {"type": "object", "properties": properties, "required": ["name"]}
    return ToolDefinition(name=TOOL, description="\n".join(lines), parameters_json_schema=schema)


def read_skill(files: Mapping[str, bytes], id: str, arguments: Mapping[str, Any], host: Host) -> ToolResult:
    """Make a call to the tool, as a step of the run."""
    path = f"{arguments.get('name')}/{str(arguments.get('file') or _MAIN).removeprefix('./')}"
    host.emit(ToolCall(id, "read_skill", arguments, "read", path))
    try:
        text, failed = files[path].decode("utf-8-sig"), False
    except KeyError:
        text, failed = f"There is no {path}. The skills have these files: {', '.join(files)}", True
    except UnicodeDecodeError:
        text, failed = f"{path} is not text.", True
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[:_MOST_CHARACTERS]}\n[{len(text) - _MOST_CHARACTERS:,} more characters left out]"
    host.emit(result := ToolResult(id, (Part(text),), failed))
    return result
