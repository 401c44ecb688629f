"""The rows of a query in a `.sql` file."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from smartai.errors import InputError, extra

_ROWS_AT_ONCE = 2048


def query_frames(path: Path, database: str | None) -> Iterator[pd.DataFrame]:
    """Rows stream from the server, and nothing is committed."""
    url = os.environ.get("SMARTAI_DATABASE") or database
    if not url:
        raise InputError(
            f"{path}: is a query, and no database is named. Set SMARTAI_DATABASE or `database` to its URL."
        )
    with extra("sql"):
        import sqlalchemy

    try:
        with extra("sql"):
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        if engine.name == "sqlite" and not Path(engine.url.database or "").is_file():
            raise InputError(f"{engine.url.database}: no such database. Check the URL.")
        with engine.connect().execution_options(stream_results=True, no_parameters=True) as connection:
            query = path.read_text("utf-8-sig").strip().removesuffix(";")
            result = connection.exec_driver_sql(query)
            for rows in result.partitions(_ROWS_AT_ONCE):
                yield pd.DataFrame(rows, columns=list(result.keys()), dtype=object)
    except sqlalchemy.exc.SQLAlchemyError as error:
        # Other kinds of error can quote a value, or the URL's password.
        safe = isinstance(error, sqlalchemy.exc.ProgrammingError | sqlalchemy.exc.OperationalError)
        reason = str(error.__cause__).partition("\n")[0] if safe else type(error).__name__
        raise InputError(f"{path}: the query failed ({reason}). Check it, and the database's URL.") from None
