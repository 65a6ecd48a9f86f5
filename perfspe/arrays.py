"""Names for the NumPy column types."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Column: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[np.bool_]
