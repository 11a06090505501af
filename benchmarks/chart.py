"""Draws docs/speed.svg from the ratios in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"
BARS = [  # the label, the peer, and the section and start of the row that has the ratio
    ("Training a chunker", "CRFsuite", "Chains", "The same, two threads"),
    ("Training with L1", "CRFsuite", "Chains", "The same with L1"),
    ("An iteration with 444 labels", "CRFsuite", "Many labels", "An iteration, two threads"),
    ("Predicting from feature dicts", "CRFsuite", "Chains", "`predict` on"),
    ("Tagging a file", "sklearn-crfsuite", "Chains", "`gmcrf tag`"),
    ("Entities in raw text", "sklearn-crfsuite", "Raw text", "106,611 tokens"),
    ("A torch loss, 32×128×9", "pytorch-crf, torch-struct", "Torch layers", "32×128×9"),
    ("Inside-outside, 40 words", "torch-struct", "Parsing and segments", "Trees: 32 × 40"),
    ("Belief propagation, 8 states", "PGMax", "Loopy belief propagation", "32×32×8, sum"),
]


def ratio(section, start):
    text = (DOCS / "performance.md").read_text(encoding="utf-8").partition(f"## {section}\n")[2]
    return float(re.search(rf"^\| {re.escape(start)}.*?\| ([\d.,]+)× \|", text, re.MULTILINE)[1].replace(",", ""))


plt.rcParams.update({"svg.hashsalt": "", "font.size": 10})
figure, axes = plt.subplots(figsize=(8.5, 3.4), layout="constrained")
ratios = [ratio(*bar[2:]) for bar in BARS]
bars = axes.barh([bar[0] for bar in BARS], [value - 1 for value in ratios], left=1, height=0.65, color="#2b6cb0")
axes.bar_label(bars, [f"{value:.0f}× {bar[1]}" for value, bar in zip(ratios, BARS)], padding=4)
axes.set(xscale="log", xlim=(1, 6 * max(ratios)), xlabel="Times as fast, on two cores (log scale)")
axes.set_xticks([1, 3, 10, 30, 100], ["1×", "3×", "10×", "30×", "100×"])
axes.minorticks_off()
axes.invert_yaxis()
axes.tick_params(axis="y", length=0)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
