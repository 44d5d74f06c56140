"""What a statement for DuckDB would touch, read from the tree that DuckDB's own parser gives.

A read-only transaction stops writes to tables, but a `SELECT` there can read any file and any setting.
"""

import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import Any

from agentcell.notebook.data.databases.statements import not_a_query
from agentcell.notebook.data.queries.names import refusal

_QUERY_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "repeat", "json_each", "json_tree"}
_TABLE_FUNCTIONS |= {"duckdb_tables", "duckdb_columns", "duckdb_constraints", "pragma_table_info"}
_SYSTEM_VIEWS = {"tables", "columns", "schemata", "table_constraints", "key_column_usage", *_TABLE_FUNCTIONS}
"""Of the others, some show settings, or the addresses of attached databases."""
_LISTS = {"", "tables", "__show_tables_expanded"}
_BEYOND = {"current_setting", "getenv", "getvariable", "json_serialize_plan", "pg_get_viewdef"}
_HARMLESS = {"random", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "error"}
_FUNCTIONS = """
    SELECT lower(function_name), bool_or(coalesce(has_side_effects, false) OR NOT internal)
    FROM duckdb_functions() GROUP BY 1"""
_TABLES = """
    SELECT lower(database_name), lower(schema_name), lower(name), internal,
        internal OR in_search_path(database_name, schema_name)
    FROM (SELECT database_name, schema_name, table_name AS name, internal FROM duckdb_tables() UNION ALL
        SELECT database_name, schema_name, view_name, internal FROM duckdb_views())"""


def read_statement(
    parsed: Mapping[str, Any], ask: Callable[[str], list[Any]], frames: Collection[str]
) -> tuple[list[str], list[str], list[str]]:
    """Return what a statement uses beyond the catalogue, the `frames` it names, and those that tables hide.

    Args:
        parsed: What `json_serialize_sql` gives for it.
        ask: Runs a query on its connection.
        frames: The names of the kernel's frames.
    """
    if parsed["error"] and parsed["error_type"] == "parser":
        raise refusal(f"Parser Error: {parsed['error_message']}", "sql")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise refusal(f"{not_a_query().message} A PIVOT must list its values with IN.", "sql")
    nodes = list(_nodes(parsed["statements"]))
    if any(node["type"].endswith("_NODE") and node["type"] not in _QUERY_NODES for node in nodes):
        raise not_a_query()
    called = {node["function_name"].lower() for node in nodes if "function_name" in node}
    risky = called & _risky_functions(ask) if called else set()
    risky |= {
        x["function"]["function_name"].lower() for x in nodes if x["type"] == "TABLE_FUNCTION"
    } - _TABLE_FUNCTIONS
    shown = {node["table_name"].strip('"').lower() for node in nodes if node["type"] == "SHOW_REF"} - _LISTS
    reach = [*(f"the function {name}" for name in sorted(risky)), *sorted(shown)]
    named, hidden = list[str](), list[str]()
    known = _catalogue(ask(_TABLES))
    for path in dict.fromkeys(_path(node) for node in nodes if node["type"] == "BASE_TABLE"):
        is_open = known.get(tuple(map(str.lower, path)))
        if is_open is not False and len(path) == 1 and path[0] in frames:
            (hidden if is_open else named).append(path[0])
        # A name that is in no catalogue is taken for a file's, if it can be one.
        elif is_open is False or re.search(r"[./:\\]", "".join(path)) or (len(path) > 1 and not is_open):
            reach.append(".".join(path))
    return reach, named, hidden


def _risky_functions(ask: Callable[[str], list[Any]]) -> set[str]:
    """Those that change something or read a setting, and those that the user or an extension has added."""
    added = {name for name, is_risky in ask(_FUNCTIONS) if is_risky or name not in _built_in_functions()}
    return {name for name in added - _HARMLESS if not name.startswith("st_")} | _BEYOND  # `st_` is geometry.


@cache
def _built_in_functions() -> set[str]:
    with sys.modules["duckdb"].connect() as fresh:
        return {name for name, _ in fresh.sql(_FUNCTIONS).fetchall()}


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        if isinstance(each := waiting.pop(), dict):
            waiting += each.values()
            yield from [each] * isinstance(each.get("type"), str)
        elif isinstance(each, list):
            waiting += each


def _path(node: Mapping[str, Any]) -> tuple[str, ...]:
    parts = (node.get(f"{part}_name") for part in ("catalog", "schema", "table"))
    return tuple(node.get("qualified_name", {}).get("path") or filter(None, parts))


def _catalogue(tables: list[Any]) -> dict[tuple[str, ...], bool]:
    """Whether each table may be read unasked, under every name that it has."""
    known: dict[tuple[str, ...], bool] = {}
    for database, schema, name, is_internal, is_in_path in tables:
        paths = [(name,), (schema, name), (database, schema, name), *[(database, name)] * (schema == "main")]
        for path in paths[not is_in_path :]:
            known[path] = known.get(path, True) and (not is_internal or name in _SYSTEM_VIEWS)
    return known
