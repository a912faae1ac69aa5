"""The report's charts, as SVG. They hold no text from the user's table."""

import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator
from sklearn.metrics import precision_recall_curve, roc_curve

from spamicity.kernels import Bools, Float64s
from spamicity.model import Figures, Generation

_SPAM, _NORMAL, _INK, _FAINT = "#c2410c", "#2563a8", "#1f2933", "#9aa5b1"
_PERCENT = FuncFormatter(lambda share, _: f"{share * 100:g}%")
_SCORE_BINS = 40


def roc(is_spam: Bools, spamicity: Float64s, at_threshold: Figures) -> bytes:
    false_positives, recall, _ = roc_curve(is_spam, spamicity)
    axes = _axes("Normal hosts blocked", "Spam caught")
    # A blocklist lives below 1%, which a linear axis would hide.
    axes.set_xscale("symlog", linthresh=0.001, linscale=0.5)
    chance = np.linspace(0, 1, 1001)
    axes.plot(chance, chance, ":", color=_FAINT, label="chance")
    axes.plot(false_positives, recall, color=_NORMAL)
    _mark(axes, at_threshold.false_positive_rate.value, at_threshold.recall.value)
    return _svg(_in_percent(axes))


def precision_recall(is_spam: Bools, spamicity: Float64s, at_threshold: Figures) -> bytes:
    precision, recall, _ = precision_recall_curve(is_spam, spamicity, drop_intermediate=True)
    axes = _axes("Spam caught", "Spam among the blocked")
    axes.axhline(float(is_spam.mean()), linestyle=":", color=_FAINT, label="chance")
    axes.plot(recall, precision, color=_NORMAL, drawstyle="steps-post")
    innocent = at_threshold.innocent_share
    if innocent:
        _mark(axes, at_threshold.recall.value, 1 - innocent.value)
    return _svg(_in_percent(axes))


def scores_by_class(is_spam: Bools, spamicity: Float64s, threshold: float) -> bytes:
    axes = _axes("Spamicity", "Share of the class")
    for name, scores, colour in (
        ("normal", spamicity[~is_spam], _NORMAL),
        ("spam", spamicity[is_spam], _SPAM),
    ):
        counts, edges = np.histogram(scores, _SCORE_BINS, range=(-1, 1))
        axes.stairs(counts / len(scores), edges, fill=True, alpha=0.55, color=colour, label=name)
    axes.axvline(threshold, color=_INK, linestyle="--", linewidth=1, label="threshold")
    axes.yaxis.set_major_formatter(_PERCENT)
    return _svg(axes)


def convergence(search: Sequence[Generation]) -> bytes:
    axes = _axes("Generation", "The search's own fitness", width=10.8)
    numbers = range(1, len(search) + 1)
    axes.plot(numbers, [each.best for each in search], ".-", color=_NORMAL, label="best")
    axes.plot(numbers, [each.mean for each in search], ".-", color=_FAINT, label="mean")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _svg(axes)


def _axes(across: str, up: str, width: float = 5.2) -> Axes:
    axes = Figure(figsize=(width, 3.3), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e8ecf0")
    return axes


def _mark(axes: Axes, across: float, up: float) -> None:
    axes.plot(across, up, "o", color=_SPAM, clip_on=False, label="the spam label")


def _in_percent(axes: Axes) -> Axes:
    axes.set(xlim=(0, 1), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(_PERCENT)
    axes.yaxis.set_major_formatter(_PERCENT)
    return axes


def _svg(axes: Axes) -> bytes:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    figure, picture = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    with matplotlib.rc_context({"svg.hashsalt": "spamicity"}):  # The same page on every run.
        figure.savefig(picture, format="svg", metadata={"Date": None})
    return picture.getvalue()
