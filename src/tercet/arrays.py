"""Names for array types."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]  # Of floats. NumPy's own annotations do not keep that through arithmetic.
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
