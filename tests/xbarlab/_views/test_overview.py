"""Tests the layout of curves.png and tails.png."""

from pathlib import Path

import pytest
from matplotlib.text import Text

import xbarlab
from xbarlab._views.figures.overview import overview_figure

SEARCHED_FOR_1E_6 = Path(__file__).parents[3] / "results" / "cryptopim"


@pytest.mark.parametrize(("y_column", "is_named"), [("log2_failure_rate", True), ("failure_rate", False)])
def test_the_footnote_names_the_targets_line_only_where_the_axis_reaches_it(y_column, is_named):
    figure = overview_figure(xbarlab.load(SEARCHED_FOR_1E_6), y_column)
    assert any("level line" in text.get_text() for text in figure.findobj(Text)) == is_named
