"""Planted kernels, and the reading step of `qhw import` without the analysis that follows it."""

import json
from pathlib import Path

import numpy as np

import qhw
from qhw.importing.kernels import read_measured
from qhw.spec.imports import ImportOptions

SHOT_COUNT = 1000


def create_kernel(point_count, seed=0):
    """Return a damped 3-qubit kernel whose entries are whole numbers of SHOT_COUNT shots."""
    ideal = qhw.ideal_kernel(qhw.IQP(bandwidth=0.3), np.random.default_rng(seed).normal(size=(point_count, 3)))
    return np.round((0.8 * ideal + 0.2 / 8) * SHOT_COUNT) / SHOT_COUNT


def create_counts(frequency):
    hit_count = round(frequency * SHOT_COUNT)
    return {"000": hit_count, "011": SHOT_COUNT - hit_count}


def write_json(content, name="result.json"):
    Path(name).write_text(json.dumps(content))
    return name


def read_kernel(source, **options):
    return read_measured(ImportOptions(source=str(source), **options))
