import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import qhw
from qhw.report.charts import Chart, Series
from tests.support import small

HOSTILE = '../<script>alert("x")</script>{{7*7}}'


def tags(path):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(path.read_text(encoding="utf-8"))
    return found


@pytest.mark.parametrize(
    "more", [{"name": HOSTILE}, {"sweep": {"name": [HOSTILE, "b"], "shots.per_entry": [100, 400]}}]
)
def test_pages_are_offline_and_users_text_stays_text(more):
    result = qhw.run(small(**more))
    assert result.path.parent == Path("runs") and len(list(Path().iterdir())) == 1
    found = tags(result.report)
    assert "script" not in dict(found) and sum(tag == "svg" for tag, _ in found) >= 4
    links = [value for _, attributes in found for key, value in attributes.items() if key in ("src", "href")]
    assert links and all(
        link.startswith("data:") or (result.path / link.replace("%3D", "=")).exists() for link in links
    )
    page = result.report.read_text(encoding="utf-8")
    assert (
        "Simulated" in page
        and "{{7*7}}" in page
        and not re.search(r"\b(nan|None|inf)\b", re.sub(r"base64,[^\"]*", "", page))
    )
    assert "<script" not in result._repr_html_() and "<table>" in result._repr_html_()


@given(st.lists(st.floats(-1e250, 1e250) | st.just(np.nan), max_size=5), st.booleans())
@example([5e-324], False)
@example([-8e31, 0.5], False)
def test_any_numbers_give_well_formed_svg(values, log):
    svg = Chart("<t>", "x", "y", [Series("a", range(len(values)), values, "both")], log, log).svg()
    assert ElementTree.fromstring(svg).get("aria-label") == "<t>" and "nan" not in svg


def test_charts_draw_on_the_callers_axes():
    from matplotlib.figure import Figure

    result = qhw.run(small())
    for name, chart in result.charts.items():
        ax = Figure().subplots()
        assert result.plot(name, ax) is ax and ax.get_title() == chart.title and ax.has_data()
