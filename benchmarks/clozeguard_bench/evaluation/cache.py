"""Every answer that a model has given, so that no query is run twice."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from clozeguard import InputError

FORMAT_VERSION = 1

Query = TypeVar("Query", bound=Hashable)


class QueryCache:
    """Several processes may share one."""

    def __init__(self, path: Path | None) -> None:
        """With no path it lives in memory."""
        self._path = path
        self.is_off = False
        """For timing: every query then goes to its model."""
        try:
            self._db = sqlite3.connect(path or ":memory:", timeout=60)
            [version] = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(f"{path} is from a newer clozeguard. Upgrade, or delete it.")
            self._db.executescript(
                f"PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;"
                f"PRAGMA user_version={FORMAT_VERSION};"
                "CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, value) WITHOUT ROWID"
            )
        except sqlite3.Error as error:
            raise self._unusable(error) from error

    def answers(
        self, model: str, queries: Sequence[Query], ask: Callable[[list[Query]], Sequence[Any]]
    ) -> list[Any]:
        """`model` identifies who answers. Queries and answers must be JSON."""
        if self.is_off:
            return list(ask(list(queries)))
        keys = {
            query: hashlib.sha256(json.dumps([model, query]).encode()).digest()[:16]
            for query in queries
        }
        select = "SELECT value FROM answers WHERE key = ?"
        try:
            rows = {
                query: self._db.execute(select, [key]).fetchone() for query, key in keys.items()
            }
            known = {query: row[0] for query, row in rows.items() if row}
            if new := [query for query in keys if query not in known]:
                known.update(zip(new, map(json.dumps, ask(new)), strict=True))
                with self._db:
                    added = [(keys[query], known[query]) for query in new]
                    self._db.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", added)
        except sqlite3.Error as error:
            raise self._unusable(error) from error
        return [json.loads(known[query]) for query in queries]

    def close(self) -> None:
        self._db.close()

    def _unusable(self, error: sqlite3.Error) -> InputError:
        return InputError(
            f"Cannot use {self._path}: {error}. It is only a cache: you may delete it."
        )
