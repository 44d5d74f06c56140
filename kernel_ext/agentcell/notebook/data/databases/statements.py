"""The reading of SQL before a database sees it. Where an engine can enforce the same, it does so too."""

import logging
import re
from itertools import pairwise, takewhile
from typing import Any

from agentcell.notebook.data.queries.names import refusal
from agentcell.toolsy import ToolError

_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql", "awsathena": "athena"}
_PLAIN_NAME = re.compile(r"[a-z_][a-z0-9_]*")


def not_a_query() -> ToolError:
    return refusal(
        "query_sql runs exactly one SELECT, and never changes anything. To list tables and columns, use "
        "inspect_variable. For any other statement use run_python, which asks the user.",
        "sql",
    )


def one_select(sql: str, dialect: str) -> str:
    """Return a statement without its closing semicolon, if it is one that begins as a query does.

    That it does nothing else is left to an engine that runs it as a subquery.
    """
    sql = without_end(sql, dialect)
    kinds = [token.token_type.name for token in _tokens(sql, dialect)]
    if not kinds or "SEMICOLON" in kinds or kinds[0] not in ("SELECT", "WITH", "VALUES", "TABLE", "L_PAREN"):
        raise not_a_query()
    return sql


def without_end(sql: str, dialect: str) -> str:
    """Return SQL without its closing semicolon, and without a comment after that."""
    ends = list(
        takewhile(lambda token: token.token_type.name == "SEMICOLON", reversed(_tokens(sql, dialect)))
    )
    return sql[: ends[-1].start] if ends else sql


def for_server(sql: str, dialect: str) -> str:
    """Return what `one_select` does, for a driver that would run several statements.

    Whether a semicolon is within quotes depends on the server's settings, so none is let through.
    """
    if ";" in (sql := one_select(sql, dialect)):
        raise refusal(
            "On a server the statement may hold no semicolon, even in a comment. In a text, write chr(59).",
            "sql",
        )
    return sql


def check_reads_only(sql: str, dialect: str, *, is_enforced: bool = False) -> None:
    """Parse a statement, and refuse it unless it only reads.

    One that the parser does not know is left to the engine, if that enforces the same.
    """
    from sqlglot import errors, exp

    logger = logging.getLogger("sqlglot")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        trees = _dialect(dialect).parse(sql)
    except (errors.SqlglotError, RecursionError) as error:
        if is_enforced:
            return
        problem = str(error).partition("\n")[0]
        raise refusal(
            f"The statement cannot be checked: {problem} Simplify it, or use run_python.", "sql"
        ) from None
    finally:
        logger.disabled = was_disabled
    writing = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)
    if len(trees) != 1 or not (is_enforced or isinstance(trees[0], exp.Query)) or trees[0].find(*writing):
        raise not_a_query()


def called_names(sql: str, dialect: str) -> set[str]:
    """Every word that stands before a parenthesis, in lower case."""
    pairs = pairwise(_tokens(sql, dialect))
    return {word.text.lower() for word, following in pairs if following.token_type.name == "L_PAREN"}


def quoted(name: str, keywords: frozenset[str] = frozenset()) -> str:
    """A name as standard SQL needs it."""
    is_plain = _PLAIN_NAME.fullmatch(name.lower()) and name.lower() not in keywords
    return name if is_plain else '"{}"'.format(name.replace('"', '""'))


def literal(text: str) -> str:
    """A text as standard SQL writes it."""
    return "'{}'".format(text.replace("'", "''"))


def _tokens(sql: str, dialect: str) -> list[Any]:
    from sqlglot.errors import SqlglotError

    try:
        return list(_dialect(dialect).tokenize(sql))
    except SqlglotError:
        raise refusal("The statement has a quote or a comment that is not closed.", "sql") from None


def _dialect(name: str) -> Any:
    from sqlglot import Dialect  # It takes a tenth of a second, which only a query needs to pay.

    return (Dialect.get(_DIALECTS.get(name, name)) or Dialect)()
