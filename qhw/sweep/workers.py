"""Where work runs: in this process, in local processes, or on a Dask cluster."""

import importlib
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

lazy from distributed import Client, KilledWorker
lazy from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor, process_executor

from qhw.common import __version__
from qhw.common.errors import InputError, QhwError
from qhw.common.process import become_worker
from qhw.common.threads import alone, single_blas, thread_map

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


def _on_worker(version: str, function: Callable[[Any], Any], item: Any) -> Any:
    if __version__ != version:
        raise QhwError(f"A worker has qhw {__version__}, and the driver {version}. Install the same on all.")
    with alone(), single_blas():
        return function(item)


def _start() -> None:
    become_worker()
    # loky would take qhw's caches, which are bounded, for a leak, and restart the worker with a warning.
    process_executor._MAX_MEMORY_LEAK_SIZE = 2**40


def _load_libraries() -> None:
    for name in ("qhw.sweep.running", "sklearn.svm"):
        importlib.import_module(name)


@dataclass(frozen=True)
class Workers:
    count: int = 1
    shares_disk: bool = True
    executor: Executor | None = None
    """None does everything in this process."""

    def submit(self, function: Callable[[Any], Any], item: Any) -> Future[Any]:
        assert self.executor is not None
        # Bound into the callable, the item stays opaque; Dask would look through it for keys of other tasks.
        return self.executor.submit(partial(_on_worker, __version__, function, item))

    def nearby(self, function: Callable[[Any], Any], item: Any) -> Any:
        """Return `function(item)`, computed on a worker that shares the disk, or else in this process."""
        return self.submit(function, item).result() if self.executor and self.shares_disk else function(item)

    def spread(self, function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
        if self.executor is None:
            return thread_map(function, items)
        return [future.result() for future in [self.submit(function, item) for item in items]]


@contextmanager
def _processes(jobs: int) -> Iterator[Workers]:
    # Unlike multiprocessing, loky needs no `if __name__ == "__main__"` in the user's script.
    executor = ProcessPoolExecutor(jobs, initializer=_start, env=_ONE_THREAD)
    try:
        for _ in range(jobs):  # while this process loads its own
            executor.submit(_load_libraries)
        yield Workers(jobs, True, executor)
    except BrokenProcessPool:
        raise QhwError(
            "A worker died, perhaps for lack of memory. Repeat the command to resume, with fewer --jobs."
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    if find_spec("distributed") is None:
        raise InputError("--cluster needs Dask. Run: pip install distributed")
    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--cluster {address}: no Dask scheduler answered ({error}). Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            yield Workers(max(sum(client.nthreads().values()), 1), False, client.get_executor(pure=False))
        except KilledWorker:
            raise QhwError(
                "One task killed worker after worker, perhaps for lack of memory. Finished points are kept."
            ) from None


@contextmanager
def workers(jobs: int = 1, cluster: str | None = None) -> Iterator[Workers]:
    if jobs < 1:
        raise InputError(f"jobs is {jobs}. It should be at least 1.")
    if cluster is None and jobs == 1:
        yield Workers()
        return
    with _processes(jobs) if cluster is None else _cluster(cluster) as pool:
        yield pool
