"""Made-up files of the same shape as the public data sets."""

import gzip

import numpy as np

from qhw.data import downloads


def write_lookalikes(folder):
    rng = np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for name in downloads.FASHION_FILES:
        labels = (np.arange(400) % 10).astype(np.uint8)
        images = (rng.integers(200, size=(400, 784)) + 5 * labels[:, None]).astype(np.uint8)
        (folder / name).write_bytes(
            gzip.compress(bytes(16) + images.tobytes() if "images" in name else bytes(8) + labels.tobytes())
        )
    np.save(folder / downloads.PLASTICC_FILE, np.c_[rng.normal(size=(3506, 67)), np.arange(3506) >= 1193])
    return folder
