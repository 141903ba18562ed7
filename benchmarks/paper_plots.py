"""The plots of paper.py."""

import matplotlib.pyplot as plt
import numpy as np

PAPER_RECALL, PAPER_PRECISION, PAPER_F = 89.08, 94.55, 91.54
COLORS = {"agent": "tab:blue", "customer": "tab:orange"}
plt.rcParams.update(
    {"figure.constrained_layout.use": True, "savefig.dpi": 90, "savefig.bbox": "tight"}
)


def plot_iterations(curves, path):
    figure, axes = plt.subplots(figsize=(7, 3.5))
    for label, curve in curves.items():
        axes.plot(curve, ".-", label=label)
    axes.set(xlabel="Round", ylabel="Customer F (%)", xticks=range(0, 21, 2))
    axes.legend()
    figure.savefig(path)


def plot_windows(results, path):
    """`results` is keyed by (window, overlap), then call set, then metric."""
    figure, columns = plt.subplots(2, 2, figsize=(9, 6.5))
    for set_name, (f_axes, precision_axes) in zip(
        next(iter(results.values())), columns.T, strict=True
    ):
        for overlap in sorted({overlap for _, overlap in results}):
            by_window = {
                w: metrics[set_name] for (w, o), metrics in results.items() if o == overlap
            }
            f_axes.plot(
                list(by_window),
                [f["F"] for f in by_window.values()],
                "o-",
                label=f"{overlap} s overlap",
            )
            points = [(f["Recall"], f["Precision"]) for f in by_window.values()]
            precision_axes.scatter(*zip(*points, strict=True))
            for window, point in zip(by_window, points, strict=True):
                precision_axes.annotate(
                    window, point, (4, 3), textcoords="offset points", fontsize=8
                )
        f_axes.plot(5, PAPER_F, "k*", label="the paper's best")
        precision_axes.plot(PAPER_RECALL, PAPER_PRECISION, "k*")
        f_axes.set(title=f"{set_name} calls", xlabel="Window (s)", ylabel="Customer F (%)")
        precision_axes.set(xlabel="Recall (%)", ylabel="Precision (%)")
    f_axes.legend()
    figure.savefig(path)


def plot_timelines(turns_by_step, path):
    figure, axes = plt.subplots(figsize=(10, 3.2))
    for row, turns in enumerate(turns_by_step.values()):
        for top, (role, color) in zip([row - 0.35, row], COLORS.items(), strict=True):
            bars = [(turn.start, turn.duration) for turn in turns if turn.speaker == role]
            axes.broken_barh(bars, (top, 0.35), color=color, lw=0, label=None if row else role)
    axes.set_yticks(range(len(turns_by_step)), list(turns_by_step))
    axes.set(xlabel="Seconds", xmargin=0)
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path)


def plot_scores(matrix, classes, path):
    order = np.argsort(classes, kind="stable")
    grouped = np.where(np.eye(len(order)), np.nan, matrix[np.ix_(order, order)])
    names, sizes = np.unique(classes, return_counts=True)
    figure, axes = plt.subplots(figsize=(5.5, 4.2))
    figure.colorbar(axes.imshow(grouped), label="PLDA score")
    for edge in sizes.cumsum()[:-1] - 0.5:
        axes.axhline(edge, color="white")
        axes.axvline(edge, color="white")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(sizes.cumsum() - sizes / 2 - 0.5, names)
    figure.savefig(path)
