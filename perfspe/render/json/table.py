"""Typed tables as JSON rows. Addresses are text, since many readers round large numbers."""

from collections.abc import Sequence
from typing import Any

from perfspe.columns.table import Columns, Row, Table, Type, Values
from perfspe.render.labels import key_labels


def _written(name: str, values: Values) -> Sequence[Any]:
    match values.type:
        case Type.ADDRESS:
            return [None if address is None else hex(address) for address in values.items]
        case Type.SPOT:
            return key_labels(name, values, marked=False)
        case Type.TABLE:
            return [json_rows(table.columns) for table in values.items]
    return values.items


def json_rows(columns: Columns) -> list[Row]:
    plain = {
        name: Values(values.type, _written(name, Values(values.type, values.tolist())))
        for name, values in columns.items()
    }
    return Table(plain).rows
