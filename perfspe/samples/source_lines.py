"""Numbers the source lines of sampled instructions, so that they can be a column."""

import numpy as np

from perfspe.arrays import Column
from perfspe.columns.numbering import Catalog, Memo
from perfspe.locate.locations import Locations
from perfspe.locate.locator import Locator


class SourceLines:
    def __init__(self, locator: Locator) -> None:
        self._locator = locator
        self._catalog = Catalog("")
        self.texts = self._catalog.values
        """Each `file:line` by its number. 0 is unknown."""
        self._memo = Memo(self._number, 2)

    def srcline(self, where: Locations) -> Column:
        ids, (numbers,) = self._memo(where.dso, where.offset)
        return numbers.take(ids)

    def _number(self, dsos: Column, offsets: Column) -> list[Column]:
        texts = [line.srcline if line else "" for line in self._locator.lines(dsos, offsets)]
        return [np.array([*map(self._catalog.number, texts)], np.int64)]
