"""The engines of SQLAlchemy whose driver has no module here, such as MySQL's or a warehouse's."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from agentcell.notebook.data.databases.catalogue import Catalogue, CatalogueTable, matching
from agentcell.notebook.data.databases.database import CATALOGUE_SECONDS, Database, Rows, Statement
from agentcell.notebook.data.databases.statements import check_reads_only, for_server
from agentcell.notebook.data.waiting import on_worker

T = TypeVar("T")

_MAX_REFLECTED = 15
"""The columns of each table take several round trips."""
_MAX_SCHEMAS = 50
_SYSTEM_SCHEMAS = {"information_schema", "mysql", "performance_schema", "pg_catalog", "sys"}
_WITH_READ_ONLY = ("mariadb", "mysql", "oracle", "postgresql")


class OtherEngine(Database):
    """An engine. A statement has a connection of its own, which is closed after it and never commits."""

    def location(self) -> str:
        return ""

    def _catalogue(self, search: str) -> Catalogue:
        def read(connection: Any) -> Catalogue:
            inspector, quote = (
                sys.modules["sqlalchemy"].inspect(connection),
                self.value.dialect.identifier_preparer.quote,
            )
            left_out = {*_SYSTEM_SCHEMAS, str(inspector.default_schema_name).lower()}
            others = [each for each in inspector.get_schema_names() if each.lower() not in left_out]
            tables, places = [], {}
            for schema in [None, *others[:_MAX_SCHEMAS]]:
                for is_view, names in enumerate(
                    [inspector.get_table_names(schema), inspector.get_view_names(schema)]
                ):
                    for name in sorted(names):
                        places[path := ".".join(map(quote, filter(None, [schema, name])))] = name, schema
                        tables.append(
                            CatalogueTable(path, schema or inspector.default_schema_name or "", bool(is_view))
                        )
            for table in matching(tables, search)[:_MAX_REFLECTED]:
                _reflect(table, inspector, places[table.name], quote)
            note = "A search finds these tables by name only."
            note += f" Only {_MAX_SCHEMAS} schemas are listed." * (len(others) > _MAX_SCHEMAS)
            return Catalogue(self.value.dialect.name, tables, note)

        return self._read(read, CATALOGUE_SECONDS)

    def _check(self, sql: str, frames: Mapping[str, Any]) -> Statement:
        dialect = self.value.dialect.name
        check_reads_only(sql := for_server(sql, dialect), dialect)
        return Statement(sql, dialect)

    def _run(self, statement: Statement, limit: int) -> Rows:
        def run(connection: Any) -> Rows:
            if self.value.dialect.name in _WITH_READ_ONLY:
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            options = {"no_parameters": True, "stream_results": True}
            result = connection.exec_driver_sql(statement.sql, execution_options=options)
            return Rows(list(result.keys()), result.fetchmany(limit))

        return self._read(run, float("inf"))

    def _read(self, work: Callable[[Any], T], seconds: float) -> T:
        drivers: list[Any] = []

        def read() -> T:
            with self.value.connect() as connection:
                drivers.append(connection.connection.driver_connection)
                try:
                    if (
                        self.value.dialect.name in _WITH_READ_ONLY
                    ):  # The engine may be set to commit by itself.
                        connection.execution_options(isolation_level="READ COMMITTED")
                    return work(connection)
                finally:
                    connection.invalidate()  # Else the driver would first read all the rows that are left.

        return on_worker(read, lambda: drivers[0].cancel(), seconds)


def _reflect(table: CatalogueTable, inspector: Any, place: tuple[str, str | None], quote: Any) -> None:
    with suppress(sys.modules["sqlalchemy.exc"].SQLAlchemyError, NotImplementedError):
        table.columns = [f"{quote(each['name'])} {each['type']}" for each in inspector.get_columns(*place)]
        if key := inspector.get_pk_constraint(*place)["constrained_columns"]:
            table.keys.append(f"PRIMARY KEY ({', '.join(key)})")
        for each in inspector.get_foreign_keys(*place):
            ours, theirs = (", ".join(each[f"{side}_columns"]) for side in ("constrained", "referred"))
            table.keys.append(f"FOREIGN KEY ({ours}) REFERENCES {each['referred_table']}({theirs})")
