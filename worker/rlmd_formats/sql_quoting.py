"""Names and text as parts of an SQL statement."""


def identifier(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


def literal(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"
