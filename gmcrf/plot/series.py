"""Lines and bars: the course of training, and an explanation."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from gmcrf.display.tables import printable
from gmcrf.model.crf import CRF
from gmcrf.model.explain.explaining import SHOWN, Explanation
from gmcrf.plot.canvas import BLUE, GREY, ORANGE, POINTS, axes, set_title, text_style, width_in_inches


def history(model: CRF, *, ax: Axes | None = None) -> Axes:
    """Plot the objective at each iteration, and the development score if there was one.

    Args:
        model: A model that gmcrf trained.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    entries, report = model.history_, model.report_
    if not entries:
        raise ValueError("the model has no history: gmcrf did not train it")
    ax = axes(ax, 6.4, 3.6)
    iterations, values = ([entry[key] for entry in entries] for key in ("iteration", "objective"))
    marker = "." if len(entries) < 40 else ""
    ax.plot(iterations, values, color=BLUE, marker=marker)
    if min(values) > 0 and max(values) > 20 * min(values):
        ax.set_yscale("log")
    else:
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("iteration")
    ax.set_ylabel("objective", color=BLUE)
    ax.grid(alpha=0.25)
    title = f"Objective {report['objective']:,.2f}"
    if scored := [entry for entry in entries if "dev" in entry]:
        right = ax.twinx()
        right.plot(*([entry[key] for entry in scored] for key in ("iteration", "dev")), color=ORANGE, marker=marker)
        right.set_ylabel("development score", color=ORANGE)
        right.grid(False)
        title += "".join(f", dev {entry['dev']:.4f}" for entry in scored if entry["iteration"] == report["kept"])
    if report["kept"] != iterations[-1]:
        ax.axvline(report["kept"], color=GREY, linestyle="--")
    set_title(ax, f"{title} at iteration {report['kept']} ({report['stop']})")
    return ax


def explanation(why: Explanation, *, top: int = SHOWN, ax: Axes | None = None) -> Axes:
    """Plot the largest contributions to a decision as bars, with one bar for all the rest.

    Args:
        why: What `model.explain` gave.
        top: How many contributions to show.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    rows = why.rows(top)
    values, features = [row[0] for row in rows], [printable(row[1], 60) for row in rows]
    places = [printable(row[2], 90) for row in rows]
    ax = axes(
        ax,
        max(width_in_inches(features) + 0.85 * width_in_inches(places) + 3.6, width_in_inches([why.heading()]) * 1.3),
        0.26 * len(rows) + 1,
    )
    set_title(ax, why.heading())
    if why.rival is None:
        ax.set_axis_off()
        return ax
    colours = [BLUE if value > 0 else ORANGE for value in values]
    if len(rows) < len(why.contributions):
        colours[-1] = GREY
    bars = ax.barh(range(len(rows)), values, color=colours, height=0.72)
    ax.bar_label(bars, fmt="{:+.2f}", padding=2, fontsize=POINTS - 1)
    ax.use_sticky_edges = False
    ax.margins(x=0.2, y=0.02)
    ax.invert_yaxis()
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(range(len(rows)), features, **text_style())
    right = ax.secondary_yaxis("right")
    right.set_yticks(range(len(rows)), places, color="#777777", **text_style(POINTS - 1))
    for side in (ax, right):
        side.tick_params(axis="y", length=0)
        side.spines[["left", "right", "top"]].set_visible(False)
    ax.set_xlabel(f"← {printable(why.instead_of, 24)}      {printable(why.label, 24)} →", **text_style())
    return ax
