"""The estimator's progress reports."""

import sys
from typing import Any

from gmcrf.compat.pycrfsuite import Trainer
from gmcrf.display.console import try_write
from gmcrf.errors import escape_controls


class LinePerIterationTrainer(Trainer):
    """Prints a line for each iteration, and at the end any holdout's scores by label."""

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        line = "Iter {num:<3} time={time:<5.2f} loss={loss:<8.2f} active={active_features:<5} "
        if info["scores"]:
            line += "precision={avg_precision:.3f}  recall={avg_recall:.3f}  F1={avg_f1:.3f}  "
            line += "Acc(item/seq)={item_accuracy_float:.3f} {instance_accuracy_float:.3f}  "
        _show((line + "feature_norm={feature_norm:.2f}").format(**info))

    def on_optimization_end(self, log: str) -> None:
        if scores := (self.logparser.last_iteration or {}).get("scores"):
            width = max(map(len, ["Label", *scores]))
            _show(f"{'Label':<{width}}  Precision  Recall     F1  Support")
            for label, score in sorted(scores.items()):
                precision, recall, f1 = (value or 0 for value in score[3:])
                _show(f"{label:<{width}}  {precision:9.3f}  {recall:6.3f}  {f1:5.3f}  {score.ref:7}")
        super().on_optimization_end(log)


def _show(line: str) -> None:
    try_write(sys.stdout, escape_controls(line) + "\n")
