"""Which field of which struct an instruction touches, from DWARF and the data flow. See docs/types.md."""

from perfspe.datatypes.answers import SAVED_REGISTERS, Answer, EnclosingStruct, FieldAccess
from perfspe.datatypes.catalogue import StructType
from perfspe.datatypes.finder import FieldFinder
from perfspe.datatypes.layouts import FlatMember, Hole, StructLayout
from perfspe.datatypes.reasons import Reason

__all__ = [
    "SAVED_REGISTERS",
    "Answer",
    "EnclosingStruct",
    "FieldAccess",
    "FieldFinder",
    "FlatMember",
    "Hole",
    "Reason",
    "StructLayout",
    "StructType",
]
