"""A workbook whose only sheet has another name than when the recipe was made."""

import ast

from rlmd.contract.recipes import InputShape, Plan
from rlmd_worker.engine.code import called, parse

_TAKE_A_SHEET = {"table", "parse", "read_excel", "get_sheet_by_name"}
_GIVE_SHEETS = {"tables", "load_workbook"}


def following_renamed_sheets(plan: Plan, shapes: dict[str, InputShape]) -> Plan:
    """The plan as it would be had the sheets always had their present names."""
    inputs, renames = dict(plan.inputs), dict[str, set[str]]()
    for where in plan.inputs.keys() & shapes.keys():
        expected = plan.inputs[where]
        old, new = _only_sheet(expected), _only_sheet(shapes[where])
        if old is not None and new is not None:
            renames.setdefault(old, set()).add(new)
            columns = {f"{new}{name[len(old) :]}": kind for name, kind in expected.columns.items()}
            inputs[where] = expected.model_copy(update={"columns": columns})
    # If two workbooks shared a name and no longer do, the script fails on it by itself.
    names = {old: min(new) for old, new in renames.items() if len(new) == 1 and new != {old}}
    return plan.model_copy(update={"inputs": inputs, "script": _renamed(plan.script, names)})


def _only_sheet(shape: InputShape) -> str | None:
    if shape.kind != "file" or not all("!" in name for name in shape.columns):
        return None
    sheets = {name.partition("!")[0] for name in shape.columns}
    return sheets.pop() if len(sheets) == 1 else None


def _renamed(script: str, names: dict[str, str]) -> str:
    """Only where a name picks a sheet, since it may also be a column or a label."""
    lines = script.encode().splitlines(keepends=True)
    found = [n for n in _sheet_pickers(parse(script)) if n.value in names] if names else []
    for node in sorted(set(found), key=lambda each: -each.col_offset):
        if node.end_lineno == node.lineno:
            line, name = lines[node.lineno - 1], repr(names[str(node.value)]).encode()
            lines[node.lineno - 1] = line[: node.col_offset] + name + line[node.end_col_offset :]
    return b"".join(lines).decode()


def _sheet_pickers(tree: ast.Module) -> list[ast.Constant]:
    nodes = list(ast.walk(tree))
    assigned = {
        target.id: node.value
        for node in nodes
        if isinstance(node, ast.Assign)
        for target in node.targets
        if isinstance(target, ast.Name)
    }

    def resolved(node: ast.expr) -> ast.expr:
        return assigned.get(node.id, node) if isinstance(node, ast.Name) else node

    pickers: list[ast.expr] = []
    for node in nodes:
        if isinstance(node, ast.Call) and called(node) in _TAKE_A_SHEET:
            pickers += [*node.args, *(k.value for k in node.keywords if "sheet" in (k.arg or ""))]
        elif isinstance(node, ast.Subscript):
            book = resolved(node.value)
            if isinstance(book, ast.Call) and called(book) in _GIVE_SHEETS:
                pickers.append(node.slice)
    return [each for each in map(resolved, pickers) if isinstance(each, ast.Constant)]
