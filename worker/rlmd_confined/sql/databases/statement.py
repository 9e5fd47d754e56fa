"""Every statement for a database is parsed here, and its tables are found in the catalog."""

import difflib
import re
from collections.abc import Iterator
from typing import Any

from sqlglot import Dialect, Token, TokenType, exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from rlmd_confined.sql import Refused
from rlmd_formats.sql_quoting import identifier

_GRAMMARS = {"postgresql": "postgres", "mssql": "tsql", "sqlite": "sqlite"}
_ONE_SELECT = "Only one SELECT statement is allowed, and it may not write or lock anything."
_WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock, exp.NextValueFor)
_DESCRIPTIONS = re.compile(
    r"information_schema\.(tables|columns|schemata|key_column_usage|table_constraints)"
    r"|\.sqlite_(master|schema)",
    re.IGNORECASE,
)
# A read-only transaction allows these, which act on the server, read its files or run text as SQL.
_POSTGRESQL_FUNCTIONS = re.compile(
    r"pg_(advisory|backup|cancel|control|copy|create|drop|file|hba|ident|import|log|logical|ls"
    r"|notify|promote|read|reload|replication|rotate|show|start|stat|stop|switch|terminate|try|wal)"
    r"(_\w+)?|brin_(de)?summarize\w+|gin_clean_pending_list"
    r"|lo_(creat|create|export|from_bytea|get|import|open|put|unlink)|dblink\w*|\w+_to_xml\w*"
    r"|set_config|ts_stat|ts_rewrite|crosstab\d?|connectby"
)
# T-SQL needs no semicolon, so `SELECT 1 DELETE FROM t` is two statements, and not an alias.
_MSSQL_WORDS = re.compile(
    r"alter|backup|begin|break|bulk|checkpoint|close|commit|continue|create|dbcc|deallocate|declare"
    r"|delete|deny|drop|exec|execute|goto|grant|if|insert|into|kill|merge|open|print|raiserror"
    r"|readtext|reconfigure|restore|return|revert|revoke|rollback|save|set|setuser|shutdown|trigger"
    r"|truncate|update|updatetext|use|waitfor|while|writetext|open(datasource|query|rowset)"
    r"|(hold|tab|upd|x)lock|tablockx|fn_(dblog|dump_dblog|get_audit_file|trace_\w+|xe_\w+)"
)
_MSSQL_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\[(?:[^\]]|\]\])*\]""")
_MSSQL_NUMBER = re.compile(r"0x[0-9a-f]*|[0-9]+\.?[0-9]*(e[0-9]*)?")


class Statement:
    """One query that only reads tables of the catalog."""

    def __init__(self, sql: str, dialect: str, catalog: list[dict[str, Any]]) -> None:
        self._dialect, self._grammar = dialect, Dialect.get_or_raise(_GRAMMARS[dialect])
        tokens, self.tree = self._parse(sql)
        self.text = _without_comments(sql, tokens)
        """What the server gets, so that it cannot take a comment's end to be elsewhere."""
        if dialect == "postgresql":
            _require_harmless_functions(sql, tokens)
        elif dialect == "mssql":
            _require_no_second_statement(self.text)
        self.tables = list(dict.fromkeys(self._resolve(catalog)))
        """Their names in the catalog."""

    def _parse(self, sql: str) -> tuple[list[Token], exp.Expr]:
        if "\0" in sql:
            raise Refused("The statement holds a NUL character.")
        try:
            tokens = self._grammar.tokenize(sql)
            while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
                tokens.pop()
            trees = self._grammar.parser().parse(tokens, sql)
        except ParseError as error:
            near = error.errors[0] if error.errors else {}
            where = f"near {near.get('highlight')!r} in line {near.get('line')}"
            raise Refused(f"The statement has a syntax error {where}.") from None
        except SqlglotError:
            raise Refused("The statement has a quote or a comment that never ends.") from None
        except RecursionError:
            raise Refused("The statement is nested too deeply.") from None
        tree = trees[0] if len(trees) == 1 else None
        if not isinstance(tree, exp.Query | exp.Values) or tree.find(*_WRITES):
            raise Refused(_ONE_SELECT)
        return tokens, normalize_identifiers(tree, self._grammar)

    def _resolve(self, catalog: list[dict[str, Any]]) -> Iterator[str]:
        fold = str if self._dialect == "postgresql" else str.lower
        known = {tuple(map(fold, each["parts"])): each["name"] for each in catalog}
        known |= {("", fold(e["parts"][1])): e["name"] for e in catalog if e["is_default"]}
        for table in self.tree.find_all(exp.Table):
            is_function = not isinstance(table.this, exp.Identifier | exp.Dot)
            if (is_function and table.db.lower() != "sys") or self._is_cte(table):
                continue
            if table.catalog:
                raise Refused("Name a table as table or schema.table, with no database before it.")
            if name := known.get((fold(table.db), fold(table.name))):
                yield name
            elif not _DESCRIPTIONS.fullmatch(f"{table.db}.{table.name}"):
                raise Refused(_unknown(table, catalog))

    def _is_cte(self, table: exp.Table) -> bool:
        """A CTE sees those before it. Only PostgreSQL needs RECURSIVE for one to see itself."""
        visible: list[exp.Expr] = []
        node: exp.Expr = table
        while parent := node.parent:
            if isinstance(parent, exp.With) and isinstance(node, exp.CTE):
                seen = (node.index or 0) + (self._dialect != "postgresql")
                visible += parent.expressions if parent.recursive else parent.expressions[:seen]
            elif isinstance(parent, exp.Query) and not isinstance(node, exp.With):
                visible += parent.ctes
            node = parent
        return not table.db and table.name in [cte.alias for cte in visible]


def spelled(name: str, dialect: str) -> str:
    """As a statement must write it."""
    plain = r"[a-z_][a-z0-9_]*" if dialect == "postgresql" else r"[A-Za-z_][A-Za-z0-9_]*"
    keywords = Dialect.get_or_raise(_GRAMMARS[dialect]).tokenizer_class.KEYWORDS
    is_reserved = name.upper() in keywords or name.lower() in ("order", "group", "user", "key")
    is_reserved |= dialect == "mssql" and bool(_MSSQL_WORDS.fullmatch(name.lower()))
    return name if re.fullmatch(plain, name) and not is_reserved else identifier(name)


def _without_comments(sql: str, tokens: list[Token]) -> str:
    parts, end = [], 0
    for token in (each for each in tokens if each.token_type != TokenType.HINT):
        gap = sql[end : token.start]
        parts += [" " if gap.strip() else gap, sql[max(token.start, end) : token.end + 1]]
        end = token.end + 1
    return "".join(parts)


def _require_harmless_functions(sql: str, tokens: list[Token]) -> None:
    """Wherever they stand, since `(value).name` also calls a function."""
    for token in tokens:
        if sql[token.start : token.start + 3].lower() == 'u&"':
            raise Refused('Write a name with its own letters, and not as U&"…".')
        is_name = token.token_type != TokenType.STRING
        if is_name and _POSTGRESQL_FUNCTIONS.fullmatch(token.text.lower()):
            raise Refused(f"{token.text} is not allowed: a query only reads tables.")


def _require_no_second_statement(text: str) -> None:
    """SQL Server has no read-only transaction, so this does not rely on the parser."""
    bare = _MSSQL_QUOTED.sub(" ", text).lower()
    if re.search(r"""--|/\*|[;{'"\[]""", bare):
        raise Refused(_ONE_SELECT)
    for word in re.findall(r"[0-9]+\.\w*|\w+", bare, re.ASCII):
        if _MSSQL_WORDS.fullmatch(word):
            raise Refused(f"{_ONE_SELECT} If {word.upper()} is a name, put it in [brackets].")
        if word[0].isdigit() and not _MSSQL_NUMBER.fullmatch(word):
            raise Refused(f"Put a space after the number in {word}.")


def _unknown(table: exp.Table, catalog: list[dict[str, Any]]) -> str:
    by_name: dict[str, list[str]] = {}
    for each in catalog:
        by_name.setdefault(each["parts"][1].lower(), []).append(each["name"])
    near = difflib.get_close_matches(table.name.lower()[:200], by_name)
    names = [name for each in near for name in by_name[each]][:5]
    advice = f"Did you mean {' or '.join(names)}?" if names else "See list_sources()."
    written = ".".join(filter(None, (table.db, table.name)))
    return f"The database has no table {written[:200]!r} that you may read. {advice}"
