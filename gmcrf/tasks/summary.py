"""What a fitted model holds, for people to read."""

from heapq import nlargest
from typing import Any

from gmcrf.display.tables import printable
from gmcrf.model.crf import CRF
from gmcrf.model.explain.showing import training_note
from gmcrf.model.fit.margins import temperature_for

WIDTH = 110


def summary(model: CRF, top: int) -> dict[str, Any]:
    """Labels, templates, sizes and the `top` strongest weights of each template, ready for JSON."""
    fitted = model.fitted_
    structure = fitted.structure
    return {
        "labels": model.classes_,
        "scheme": next((layer.scheme for layer in structure.layers if layer.scheme), "plain"),
        "temperature": fitted.temperature,
        "calibrated": fitted.temperature != temperature_for(structure),
        **{key: value for key, value in model.report_.items() if key != "history"},
        "templates": [
            {
                "name": template.name,
                "layers": template.layers,
                "features": list(map(repr, template.features)),
                "active": sum(potential.size for potential in potentials),
                "strongest": [
                    {"feature": weight.feature, "labels": weight.labels, "weight": weight.value}
                    for weight in nlargest(top, fitted.list_weights(number, top), key=lambda weight: abs(weight.value))
                ],
            }
            for number, (template, potentials) in enumerate(zip(structure.templates, fitted.potentials))
        ],
    }


def _side_by_side(features: list[str]) -> list[str]:
    lines: list[str] = []
    for feature in features:
        if lines and len(lines[-1]) + len(feature) + 2 <= WIDTH:
            lines[-1] += f"; {feature}"
        else:
            lines.append(f"  {feature}")
    return lines


def as_text(report: dict[str, Any]) -> str:
    labels = report["labels"] if isinstance(report["labels"], dict) else {"labels": report["labels"]}
    lines = [f"{name} ({len(classes)}): {' '.join(map(str, classes))}" for name, classes in labels.items()]
    lines += [
        f"span scheme: {report['scheme']}",
        "parameters: " + ", ".join(f"{name}={value}" for name, value in report["params"].items()),
        f"weights: {report['active']:,} active of {report['weights']:,}",
        f"training: {training_note(report)}",
    ]
    if report["temperature"] != 1:
        origin = "calibrated" if report["calibrated"] else "for its margin"
        lines.append(f"{origin}: temperature {report['temperature']:.3f}")
    for template in report["templates"]:
        lines += ["", f"{template['name']}: {template['active']:,} weights"]
        lines += _side_by_side(template["features"])
        lines += ["  strongest:"] * bool(template["strongest"])
        lines += [
            f"  {weight['weight']:+8.3f}  {' -> '.join(map(str, weight['labels'])):<24}  "
            + printable(weight["feature"], 400)
            for weight in template["strongest"]
        ]
    return "\n".join(printable(line, len(line)) for line in lines)
