"""Public data sets, from a local copy or by a checksummed download that is kept in the user's cache."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
lazy import pooch

from qhw.common import Array
from qhw.common.errors import InputError, QhwError
from qhw.common.files import read_arrays, read_bytes
from qhw.data.cells import gunzip
from qhw.spec.table_limits import MAX_FILE_BYTES

# Fashion-MNIST is by Zalando Research, under the MIT licence.
FASHION_URL = "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/"
FASHION_FILES = {
    "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}
FASHION_ON_DEBIAN = Path("/usr/share/datasets/fashion-mnist")
# The PLAsTiCC features of Peters et al. (arXiv:2101.09581) state no licence, so they are never redistributed.
PLASTICC_URL = (
    "https://raw.githubusercontent.com/rsln-s/Importance-of-Kernel-Bandwidth-in-Quantum-Machine-Learning/"
    "3c0717742c505c66cca4559a0c8b3da1b95ca4fc/data/plasticc_data/"
)
PLASTICC_FILE = "SN_67floats_preprocessed.npy"
PLASTICC_HASH = "sha256:5035275a4d0ea4389e840b76e0bfc1fe6e42b85510d5f2d0b12785a5ba430ac1"


def _download(url: str, name: str, checksum: str) -> Path:
    try:
        return Path(pooch.retrieve(url + name, checksum, name, pooch.os_cache("qhw")))
    except (OSError, ValueError) as error:
        raise QhwError(f"Could not download {url}{name}: {error} Fetch it yourself, and set data.path.") from None


def _idx(path: Path, offset: int, width: int) -> Array:
    content = gunzip(read_bytes(path, MAX_FILE_BYTES), path)
    if len(content) <= offset or (len(content) - offset) % width:
        raise InputError(f"{path}: this is not a Fashion-MNIST file. Check data.path.")
    return np.frombuffer(content, np.uint8, offset=offset).reshape(-1, width)


@lru_cache(maxsize=1)
def _fashion(files: tuple[Path, ...], _changed: tuple[int, ...]) -> tuple[Array, Array]:
    images = np.vstack([_idx(file, 16, 784) for file in files[0::2]])
    labels = np.vstack([_idx(file, 8, 1) for file in files[1::2]])[:, 0].astype(np.int64)
    if len(images) != len(labels):
        raise InputError(f"{files[0].parent}: {len(images)} images have {len(labels)} labels. Check data.path.")
    return images / 255, labels


def fashion_mnist(path: str | None) -> tuple[Array, Array]:
    """Return the 60,000 training and then the 10,000 test images, with pixels from 0 to 1, and their labels."""
    folder = Path(path) if path else FASHION_ON_DEBIAN if FASHION_ON_DEBIAN.is_dir() else None
    files = [
        folder / name if folder else _download(FASHION_URL, name, checksum) for name, checksum in FASHION_FILES.items()
    ]
    return _fashion(tuple(files), tuple(file.stat().st_mtime_ns if file.exists() else 0 for file in files))


def plasticc(path: str | None) -> tuple[Array, Array]:
    file = Path(path) if path else _download(PLASTICC_URL, PLASTICC_FILE, PLASTICC_HASH)
    file = file / PLASTICC_FILE if file.is_dir() else file
    table = read_arrays(file, MAX_FILE_BYTES).get("x", np.empty(0))
    if table.ndim != 2 or table.shape[1] != 68 or table.dtype.kind != "f" or not np.isfinite(table).all():
        raise InputError(f"{file}: expected 67 features and a label in each row, found shape {table.shape}.")
    return table[:, :-1].astype(float), table[:, -1].astype(np.int64)


DOWNLOADED: dict[str, Callable[[str | None], tuple[Array, Array]]] = {
    "fashion_mnist": fashion_mnist,
    "plasticc": plasticc,
}
