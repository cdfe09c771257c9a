"""Batches of NumPy work on every core. NumPy releases the interpreter lock, so threads suffice."""

import importlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_local = threading.local()
_filters = threading.RLock()


@lru_cache(maxsize=1)
def _blas(_with_scipy: bool) -> Any:
    # SciPy brings a second BLAS, so the libraries are listed again once it is loaded.
    return ThreadpoolController().select(user_api="blas")


def cores() -> int:
    """Return how many threads the caller may use: 1 inside `alone`, else the cores, capped by OMP_NUM_THREADS."""
    if getattr(_local, "alone", False):
        return 1
    usable = os.process_cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(usable, int(wanted))) if wanted.isdigit() else usable


@contextmanager
def single_blas(with_scipy: bool = True) -> Iterator[None]:
    """Limit BLAS to one thread. That is faster on small matrices, and makes sums independent of the core count."""
    if with_scipy:
        importlib.import_module("scipy.linalg")
    with _blas("scipy.linalg" in sys.modules).limit(limits=1):
        yield


@contextmanager
def alone() -> Iterator[None]:
    """Keep `thread_map` on the calling thread within the block, for a caller that is one of several workers."""
    before, _local.alone = getattr(_local, "alone", False), True
    try:
        yield
    finally:
        _local.alone = before


@contextmanager
def quietly() -> Iterator[None]:
    """Ignore warnings within the block. Their filters are the whole process's, so threads take turns."""
    with _filters, warnings.catch_warnings(action="ignore"):
        yield


def thread_map[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply `function` to each item on a pool of threads, and return the results in order."""
    items = list(items)
    workers = min(cores(), len(items))
    if workers <= 1:
        return [function(item) for item in items]

    def call(item: T) -> R:
        with alone():
            return function(item)

    with single_blas(with_scipy=False):
        pool = ThreadPoolExecutor(workers)
        try:
            return list(pool.map(call, items))
        finally:
            pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the queue


def spans(total: int, size: int) -> list[slice]:
    """Split range(total) into consecutive slices of at most `size`."""
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]
