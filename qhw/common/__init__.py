"""What every layer shares: the array type, errors, seeds, caches, threads and progress."""

from typing import Any

lazy from numpy.typing import NDArray  # so that the command line starts without NumPy

type Array = NDArray[Any]
type Json = dict[str, Any]

__version__ = "0.4.0"
