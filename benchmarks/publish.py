"""Writes the stored results into docs/performance.md, and draws the README's chart from them."""

from __future__ import annotations

import random
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import tables
from benchmarks.results import PUBLISHED, fingerprint, load

DOCS = Path(__file__).parents[1] / "docs"
PANELS = [
    ("sweep-gpu", "PyTorch", "H100, against PyTorch eager"),
    ("sweep-avx2", "Paddle", "AVX2 EPYC, 1 thread, against Paddle"),
    ("sweep-xeon-16", "Paddle", "Xeon, 16 threads, against Paddle"),
]


def chart() -> Figure:
    figure = Figure((12, 4.4), layout="constrained")
    scatter = random.Random(0)
    for axes, (name, peer, title) in zip(
        figure.subplots(1, len(PANELS), sharey=True), PANELS, strict=True
    ):
        families = tables.by_family(load(PUBLISHED / f"{name}.jsonl")[1])
        for row, family in enumerate(families.values()):
            leads = tables.leads(family, peer)
            heights = [row + scatter.uniform(-0.22, 0.22) for _ in leads]
            colours = ["#2a78c8" if lead >= 1 else "#d9662b" for lead in leads]
            axes.scatter(leads, heights, 7, colours, alpha=0.5, linewidths=0)
            mean = statistics.geometric_mean(leads)
            axes.vlines(mean, row - 0.3, row + 0.3, "black")
            axes.text(mean, row - 0.32, f"{mean:.1f}x", ha="center", va="bottom", weight="bold")
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set(title=title, xscale="log", ylim=(len(families) - 0.5, -0.75))
        axes.set_yticks(range(len(families)), families)
        axes.xaxis.set_major_formatter("{x:g}x")
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(
        "Speed-up on random shapes. A dot is a case, orange where we lose; "
        "the bar is the geometric mean.",
        fontsize="medium",
    )
    return figure


if __name__ == "__main__":
    page = DOCS / "performance.md"
    page.write_text(tables.filled(page.read_text(encoding="utf-8")), encoding="utf-8")
    chart().savefig(DOCS / "speed.png", dpi=130, metadata={"Source": fingerprint()})
