"""Tell whether a query's rows follow from its text and its named tables alone."""

from collections.abc import Callable, Collection

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

# These read the clock or call out. So do all functions whose names start with `current_`.
_READ_OUTSIDE = {
    *("now", "today", "curdate", "getdate", "localtime", "localtimestamp", "age"),
    *("get_current_timestamp", "java_method", "reflect", "try_reflect", "ai_query"),
}


def reads_only(query: str, tables: Collection[str], is_built_in: Callable[[str], bool]) -> bool:
    """Return False if in doubt, which only costs a landing."""
    try:
        tree = normalize_identifiers(sqlglot.parse_one(query, "spark"), "spark")
        scopes = traverse_scope(tree)
    except sqlglot.errors.SqlglotError:
        return False
    to_ctes = {id(t) for scope in scopes for t in scope.tables if t.name in scope.cte_sources}
    names = {name.lower() for name in tables}

    def is_known(table: exp.Table) -> bool:
        if isinstance(table.this, exp.Identifier):
            return not table.db and (table.name in names or id(table) in to_ctes)
        return isinstance(table.this, exp.Func) and _name(table.this) in ("range", "explode")

    def is_pure(function: exp.Func) -> bool:
        if (name := _name(function)).startswith("current_") or name in _READ_OUTSIDE:
            return False
        return not isinstance(function, exp.Anonymous) or is_built_in(name)

    return all(map(is_known, tree.find_all(exp.Table))) and all(
        map(is_pure, tree.find_all(exp.Func))
    )


def _name(function: exp.Func) -> str:
    return (function.name if isinstance(function, exp.Anonymous) else function.sql_name()).lower()
