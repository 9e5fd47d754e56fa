"""Reading code, without running it, for values that were typed rather than computed."""

import ast
from collections.abc import Container, Iterable

from rlmd_worker.engine.code import called, calls_of, submit_calls

# Calls that hand on what they are given.
WRAPPERS = {"round", "float", "int", "str", "abs", "list", "tuple", "dict", "sorted", "Decimal"}
WRAPPERS |= {"DataFrame", "Series", "array", "to_dict", "tolist", "format", "join", "strip"}


class Assignments:
    """What the statements so far have put into variables, and into SUBMIT."""

    def __init__(self, statements: Iterable[ast.stmt] = ()) -> None:
        self._assigned: dict[str, list[ast.expr]] = {}
        self._submitted: list[ast.expr] = []
        self._assumed: list[ast.expr] = []
        self.follow(statements)

    def follow(self, statements: Iterable[ast.stmt]) -> None:
        for statement in statements:
            _note_assignment(statement, self._assigned)
            # Only the last call can have submitted, as an earlier one would have ended its cell.
            if calls := submit_calls(statement):
                self._submitted = _arguments(calls[-1])
            for call in calls_of("ASSUME", statement):
                named = [each.value for each in call.keywords if each.arg == "otherwise"]
                self._assumed += [*call.args[1:], *named]

    def typed_into_submit(self, ignoring: Container[str] = ()) -> list[ast.Constant]:
        """The literals that reach SUBMIT, or an assumption's other outputs, unchanged.

        One that a condition picks is computed.
        """
        pending = [*self._submitted, *self._assumed]
        found: list[ast.Constant] = []
        seen: set[str] = set()
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Constant):
                found.append(node)
            elif isinstance(node, ast.Name) and node.id not in seen and node.id not in ignoring:
                seen.add(node.id)
                pending += self._assigned.get(node.id, [])
            else:
                pending += _handed_on(node)
        return found


def _note_assignment(statement: ast.stmt, assigned: dict[str, list[ast.expr]]) -> None:
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name)], value=value)
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
        ):
            mentions_itself = any(getattr(node, "id", None) == name for node in ast.walk(value))
            kept = mentions_itself and isinstance(value, ast.Call) and called(value) in WRAPPERS
            assigned[name] = [value, *(assigned.get(name, []) if kept else [])]
        case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)):
            assigned |= {getattr(n, "id", ""): [v] for n, v in zip(names, values, strict=False)}
        case ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name))], value=value) | ast.Expr(
            ast.Call(
                func=ast.Attribute(ast.Name(id=name), "append" | "update" | "extend"), args=[value]
            )
        ):
            assigned.setdefault(name, []).append(value)
        case _:  # A loop, a condition or `+=` computes whatever it sets.
            for node in ast.walk(statement):
                target = node.value if isinstance(node, ast.Subscript) else node
                is_set = isinstance(getattr(node, "ctx", None), ast.Store)
                if is_set and isinstance(target, ast.Name):
                    assigned.pop(target.id, None)


def _handed_on(node: ast.expr) -> list[ast.expr]:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return items
        case ast.Dict(values=items) | ast.JoinedStr(values=items):
            return items
        case (
            ast.UnaryOp(operand=inner) | ast.Starred(value=inner) | ast.FormattedValue(value=inner)
        ):
            return [inner]
        case ast.Call(func=function) if called(node) in WRAPPERS:
            arguments = _arguments(node)
            if called(node) in ("round", "to_dict", "sorted", "array", "DataFrame", "Series"):
                # Only the data counts, not an option such as the number of decimals.
                is_method_of_data = called(node) in ("round", "to_dict", "sorted")
                is_data_first = isinstance(function, ast.Name) or not is_method_of_data
                arguments = node.args[:1] if is_data_first else []
            owner = [function.value] if isinstance(function, ast.Attribute) else []
            return [*arguments, *(each for each in owner if not isinstance(each, ast.Constant))]
    return []


def _arguments(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]
