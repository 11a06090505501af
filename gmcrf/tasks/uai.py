"""The tasks of the UAI inference competitions."""

import math
from typing import Any

from gmcrf.errors import DataError
from gmcrf.io import uai
from gmcrf.io.files import FilePath, name_of
from gmcrf.structures.factor_graph.graph import FactorGraph

ANSWERS = {"PR": "log10_partition", "MAR": "marginals", "MAP": "labelling"}


def solve(model: FilePath, task: str, evidence: FilePath | None, encoding: str, **options: Any) -> dict[str, Any]:
    """The answer, under the task's key in ANSWERS, and how it was reached."""
    graph = FactorGraph.read_uai(model, encoding)
    observed = {} if evidence is None else uai.read_evidence(evidence, encoding)
    try:
        posterior = graph.infer(observed, **options)
        if task == "MAP":
            answer = {"labelling": posterior.best().tolist(), "score": graph.score(posterior.best())}
            answer["bound"] = posterior.bound
        else:
            answer = {"log10_partition": posterior.log_partition / math.log(10)}
            answer["bound"] = posterior.log_partition_bound / math.log(10)
        if task == "MAR":
            answer["marginals"] = [probabilities.tolist() for probabilities in posterior.marginals]
    except DataError as error:
        given = "" if evidence is None else f" with {name_of(evidence)}"
        raise DataError(f"{name_of(model)}{given}: {error}") from None
    how = {name: getattr(posterior, name) for name in ("engine", "exact", "iterations", "residual", "converged")}
    report = {"task": task, **answer, **how}
    return report | {name: None for name in ("residual", "bound") if not math.isfinite(report[name])}  # for JSON


def as_text(report: dict[str, Any]) -> str:
    return uai.result(report["task"], report[ANSWERS[report["task"]]])


def verdict(report: dict[str, Any]) -> str:
    """How far to trust the answer."""
    if report["exact"]:
        return f"{report['engine']}: exact"
    ending = "converged" if report["converged"] else "not converged"
    residual = "" if report["residual"] is None else f", residual {report['residual']:.2g}"
    verdict = f"{report['engine']}: approximate, {ending} after {report['iterations']} iterations{residual}"
    if report["bound"] is None:
        return verdict
    if report["task"] == "MAP":
        return f"{verdict}; its score is {report['score']:.8g}, and no labelling's is above {report['bound']:.8g}"
    return f"{verdict}; log10 Z is at most {report['bound']:.8g}"
