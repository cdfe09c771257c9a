"""Settings for the processes that qhw owns: the command line and its workers. A user's own is left alone."""

import atexit
import gc
import os
import signal
import threading
import time


def spare_the_collector() -> None:
    """Make garbage collection rare, and skip it at exit.

    The libraries' objects live to the end, and scanning them would take over a quarter of a small run.
    """
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def become_worker() -> None:
    """Set this process up as a worker: ignore Ctrl-C, which the driver handles, and exit if the driver dies."""

    def watch(driver: int) -> None:
        while os.getppid() == driver:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, args=(os.getppid(),), daemon=True).start()
    spare_the_collector()
