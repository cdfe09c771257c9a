"""Heat maps, and the map of a chip."""

import base64
import io
from dataclasses import dataclass
from functools import cache

import numpy as np
from markupsafe import Markup
from PIL import Image

from qhw.common import Array, Json
from qhw.devices.device import Device

MAX_PIXELS = 300
SEQUENTIAL = ("#fbfbf3", "#bfe3c0", "#4fb3c1", "#2766ac", "#0d1c52")
DIVERGING = ("#1f5fa8", "#8fc0de", "#f7f7f7", "#f2a582", "#b0202e")


@cache
def _palette(stops: tuple[str, ...]) -> Array:
    colours = np.array([list(bytes.fromhex(stop[1:])) for stop in stops])
    steps = np.linspace(0, len(stops) - 1, 256)
    return np.column_stack([np.interp(steps, range(len(stops)), channel) for channel in colours.T]).astype(np.uint8)


def _levels(values: Array, low: float, high: float) -> Array:
    return np.asarray(np.rint(255 * np.clip((np.nan_to_num(values) - low) / (high - low or 1), 0, 1)), dtype=np.uint8)


def shade(value: float, low: float, high: float) -> tuple[str, str]:
    """Return a value's background colour on the sequential scale, and a text colour that can be read on it."""
    level = int(_levels(np.array(value), low, high))
    return "#" + _palette(SEQUENTIAL)[level].tobytes().hex(), "#fff" if level > 150 else "#111"


@dataclass(frozen=True)
class HeatMap:
    title: str
    matrix: Array
    low: float = 0.0
    high: float = 1.0

    @property
    def stops(self) -> tuple[str, ...]:
        return DIVERGING if self.low < 0 else SEQUENTIAL

    def png(self) -> str:
        every = -(-len(self.matrix) // MAX_PIXELS)
        image = Image.fromarray(_levels(self.matrix[::every, ::every], self.low, self.high))
        image.putpalette(_palette(self.stops).tobytes())
        content = io.BytesIO()
        image.save(content, "PNG", compress_level=1)
        return "data:image/png;base64," + base64.b64encode(content.getvalue()).decode()


def _positions(device: Device) -> Array:
    """Return each qubit's (x, y) on the map, assuming IBM's numbering: row by row, with the bridges in between."""
    count = len(device.qubits)
    joined: dict[int, set[int]] = {qubit: set() for qubit in range(count)}
    for a, b in (coupler.qubits for coupler in device.couplers):
        joined[a].add(b)
        joined[b].add(a)
    if max(map(len, joined.values())) > 4:
        circle = count / 5 * np.exp(2j * np.pi * np.arange(count) / count)
        return np.column_stack([circle.real, circle.imag])
    places = np.zeros((count, 2))
    taken: set[tuple[float, ...]] = set()
    starts = [qubit for qubit in range(count) if qubit - 1 not in joined[qubit]]
    for start, stop in zip(starts, [*starts[1:], count]):
        hung = next(
            ((qubit, min(joined[qubit])) for qubit in range(start, stop) if min(joined[qubit], default=count) < start),
            None,
        )
        x, y = places[hung[1]] + (start - hung[0], 1) if hung else (0, places[:start, 1].max(initial=-1) + 1)
        while any((x + at, y) in taken for at in range(stop - start)):
            y += 1
        places[start:stop] = [(x + at, y) for at in range(stop - start)]
        taken.update(map(tuple, places[start:stop]))
    if not places[:, 1].any() and count > 20:  # a long line winds
        row, column = np.divmod(np.arange(count), 16)
        places = np.column_stack([np.where(row % 2, 15 - column, column), row]).astype(float)
    return places


def chip_map(device: Device, regions: list[list[int]], health: list[Json]) -> Markup:
    """Draw the chip as SVG, with the qubits in use shaded by their region's survival."""
    grid = _positions(device)
    places = (28 * (grid - grid.min(axis=0)) + 16).tolist()
    owner = {qubit: at for at, region in enumerate(regions) for qubit in region}
    parts = []
    for a, b in (coupler.qubits for coupler in device.couplers):
        dead = (a, b) not in device.live_couplers
        kind = "dead" if dead else "used" if owner.get(a, -1) == owner.get(b) else "grid"
        parts.append(
            f'<path class="{kind}" d="M{places[a][0]:.0f} {places[a][1]:.0f}L{places[b][0]:.0f} {places[b][1]:.0f}"/>'
        )
    for qubit, (x, y) in enumerate(places):
        if qubit not in owner:
            parts.append(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="#b9bec6"/>')
            continue
        region = health[owner[qubit]]
        fill, ink = shade(region["survival"] or 0, 0, 1) if region["used"] else ("#b0202e", "#fff")
        parts.append(
            f"<g><title>region {owner[qubit]}: survival {region['survival'] or 0:.3f}</title>"
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="10.5" fill="{fill}" stroke="#555"/>'
            f'<text x="{x:.0f}" y="{y + 3:.0f}" text-anchor="middle" '
            f'style="fill:{ink};font-size:9px">{qubit}</text></g>'
        )
    width, height = np.maximum(np.max(places, axis=0) + 16, (440, 0))
    return Markup(
        f'<svg viewBox="0 0 {width:.0f} {height:.0f}" role="img" aria-label="Regions used">{"".join(parts)}</svg>'
    )
