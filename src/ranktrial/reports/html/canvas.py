"""The look that all charts share, and their rendering as SVG for the page."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ranktrial.errors import shorten
from ranktrial.reports.blocks import Chart

INK, MUTED, RULE, ACCENT = "#171a2b", "#636a80", "#e6e8f0", "#4f46e5"
TONES = {"good": "#0b8a5f", "bad": "#d1394b", "flat": "#8990a5"}
SERIES = (ACCENT, "#e08a00", "#0e9bb5", "#c2439a", "#5b6478", "#7a9a01")
WIDTH = 5.0
"""A chart's width in inches. It is narrow, so that the text can still be read on a phone."""
_RIGHT_MARGIN = 0.2

_SVG_START = '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
_STYLE = {
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "ranktrial",  # The same findings give the same page.
    "text.parse_math": False,
    "font.size": 8.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "legend.frameon": False,
    "legend.fontsize": 8,
}


@contextmanager
def chart_style() -> Iterator[None]:
    """Apply the charts' style for a while, so that the caller's matplotlib settings neither apply nor are changed."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text with its own fonts, so glyphs that matplotlib's fonts lack do not matter.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def new_axes(height: float = 2.7, left: float = 0.65, top: float = 0.12, bottom: float = 0.48) -> Axes:
    """Return the axes of a new chart. Margins are given in inches, since automatic layout would draw it twice."""
    box = (left / WIDTH, bottom / height, 1 - (left + _RIGHT_MARGIN) / WIDTH, 1 - (bottom + top) / height)
    axes = Figure(figsize=(WIDTH, height)).add_axes(box)
    axes.locator_params(nbins=5)
    return axes


def margin_for(labels: list[str]) -> float:
    """Estimate the left margin, in inches, that these labels need."""
    return 0.2 + 0.066 * max(len(line) for label in labels for line in label.split("\n"))


def label_text(text: str, width: int = 32) -> str:
    """Shorten text to one line, without the characters that XML forbids."""
    return shorten("".join(char if char.isprintable() else " " for char in text), width)


def chart_of(axes: Axes, key: str, title: str, caption: str) -> Chart:
    """Render finished axes as SVG that can be put inline in the page."""
    drawing = axes.get_figure()
    assert isinstance(drawing, Figure)
    text = io.StringIO()
    drawing.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    inner = text.getvalue().partition("<svg")[2].partition(">")[2]
    # The charts share the page's document, so their ids must differ and their style sheets must go.
    inner = re.sub(r'(?<=<g) id="[^"]*"|<style.*?</style>', "", inner)
    inner = re.sub(r"<[^>]+>", lambda tag: re.sub(r'( id="|href="#|url\(#)', rf"\1{key}-", tag[0]), inner)
    width, height = drawing.get_size_inches() * 72
    opening = Markup('<svg viewBox="0 0 {:.1f} {:.1f}" role="img" aria-label="{}">').format(width, height, title)
    svg = opening + Markup(inner)  # matplotlib has escaped the text.
    return Chart(key, title, caption, svg, partial(_chart_file, drawing, svg))


@chart_style()
def _chart_file(drawing: Figure, svg: str, kind: str) -> bytes:
    if kind == "svg":  # Drawing it again would take as long as the page did.
        return str(svg).replace("<svg ", _SVG_START, 1).encode()
    data = io.BytesIO()
    drawing.savefig(data, format=kind, dpi=300, metadata={"CreationDate": None} if kind == "pdf" else None)
    return data.getvalue()
