"""Calibration on CoNLL-2003: the error before and after, what the shift from dev to test costs, and thresholds."""

import copy

import numpy as np
from entities import CORPUS, running_text
from sklearn.linear_model import LogisticRegression

import gmcrf
from gmcrf.improve import calibrate, choose_threshold, reliability
from gmcrf.improve.calibration.temperature import BIN_EDGES

SPLITS = 20
PRECISIONS = (0.9, 0.95, 0.98)


def calibrate_copy(model, data):
    twin = copy.copy(model)
    calibrate(twin, *data)
    return twin


def halves(data, seed):
    """The documents, divided at random."""
    parts = np.array_split(np.random.default_rng(seed).permutation(len(data[0])), 2)
    return [[[side[i] for i in part] for side in data] for part in parts]


def divisions(dev, test):
    """For each row of a table, its pairs of data to fit on and to score on."""
    return {
        "Half of dev | The other half": [halves(dev, seed) for seed in range(SPLITS)],
        "Dev | Test": [(dev, test)],
        "Half of test | The other half": [halves(test, seed) for seed in range(SPLITS)],
    }


def span_table(model, data, vocabulary):
    """For each predicted span: its log-odds, whether it has a word that training lacked, and whether it is right."""
    rows = [
        (span.probability, any(token.word not in vocabulary for token in gmcrf.tokenize(span.text)), span[:3] in gold)
        for spans, gold in zip(model.spans(data[0]), data[1])
        for span in spans
    ]
    probability, is_unseen, is_right = np.array(rows).T
    probability = probability.clip(1e-6, 1 - 1e-6)
    return np.log(probability / (1 - probability)), is_unseen, is_right


def errors_by_method(model, fitting, scoring, vocabulary):
    """The error with no calibration, with a temperature, with a logistic map, and with one that knows unseen words."""
    errors = [reliability(one, *scoring).error for one in (model, calibrate_copy(model, fitting))]
    tables = [span_table(model, data, vocabulary) for data in (fitting, scoring)]
    for width in (1, 3):
        seen, new = (np.column_stack([odds, unseen, odds * unseen])[:, :width] for odds, unseen, _ in tables)
        stated = LogisticRegression(C=100).fit(seen, tables[0][2]).predict_proba(new)[:, 1]
        gaps = np.bincount(np.digitize(stated, BIN_EDGES[1:-1]), stated - tables[1][2])
        errors.append(np.abs(gaps).sum() / len(stated))
    return errors


def methods(model, train, dev, test):
    vocabulary = {token.word for text in train[0] for token in gmcrf.tokenize(text)}
    print("| Calibrated on | Scored on | None | Temperature | Logistic map | Map with unseen words |")
    print("|---|---|--:|--:|--:|--:|")
    for name, pairs in divisions(dev, test).items():
        errors = np.mean([errors_by_method(model, *pair, vocabulary) for pair in pairs], axis=0)
        print(f"| {name} | {' | '.join(f'{error:.3f}' for error in errors)} |", flush=True)
    print("\n| Data | F1 | Predicted spans with a word unseen in training | Temperature that fits it |")
    print("|---|--:|--:|--:|")
    for name, data in (("Dev", dev), ("Test", test)):
        unseen = span_table(model, data, vocabulary)[1].mean()
        temperature = calibrate_copy(model, data).fitted_.temperature
        print(f"| {name} | {100 * model.score(*data):.1f} | {unseen:.0%} | {temperature:.2f} |")
    print()


def cross_fit(model, test):
    """The error on all of the test set, as in the row for dev, when each half is calibrated on the other."""
    errors = []
    for seed in range(SPLITS):
        parts = halves(test, seed)
        bins = [b for one, other in (parts, parts[::-1]) for b in reliability(calibrate_copy(model, one), *other).bins]
        gaps = [sum(b.predictions * (b.probability - b.precision) for b in bins if b.low == low) for low in BIN_EDGES]
        errors.append(np.abs(gaps).sum() / sum(b.predictions for b in bins))
    spread = f"{min(errors):.3f} to {max(errors):.3f}"
    print(f"All of test, each half calibrated on the other: {np.mean(errors):.4f} ({spread})\n", flush=True)


def threshold_scores(model, fitting, scoring):
    """The precision and recall on new data, for each wanted precision; NaN where the threshold is refused."""
    model, results = calibrate_copy(model, fitting), []
    outcomes = [
        (span.probability, span[:3] in gold)
        for spans, gold in zip(model.spans(scoring[0]), scoring[1])
        for span in spans
    ]
    stated, is_right = np.array(outcomes).T
    for precision in PRECISIONS:
        try:
            kept = is_right[stated >= choose_threshold(model, *fitting, precision).value]
            results.append((kept.mean(), kept.sum() / sum(map(len, scoring[1]))))
        except gmcrf.DataError:
            results.append((np.nan, np.nan))
    return results


def thresholds(model, dev, test):
    print("| Chosen on | Used on | Wanted | Precision | Recall | Held | Refused |\n|---|---|--:|--:|--:|--:|--:|")
    for name, pairs in divisions(dev, test).items():
        for wanted, runs in zip(PRECISIONS, np.swapaxes([threshold_scores(model, *pair) for pair in pairs], 0, 1)):
            given = runs[~np.isnan(runs[:, 0])]
            means = " | ".join(f"{mean:.3f}" for mean in given.mean(axis=0)) if len(given) else "– | –"
            counts = f"{(given[:, 0] >= wanted).sum()} of {len(given)} | {len(runs) - len(given)}"
            print(f"| {name} | {wanted} | {means} | {counts} |", flush=True)


def other_models():
    """Where a temperature matters more: few labels, and penalties that are too weak or too strong."""
    X, y = gmcrf.read(CORPUS / "eng.train", inputs=0)
    dev, test = (gmcrf.read(CORPUS / name, inputs=0) for name in ("eng.testa", "eng.testb"))
    chosen = np.random.default_rng(0).permutation(len(X))[:500]
    X, y = [X[i] for i in chosen], [y[i] for i in chosen]
    print("\n| Model | Temperature | Test error before | After |\n|---|--:|--:|--:|")
    for name, params in (("Defaults", {}), ("`c2=2`", {"c2": 2}), ("Perceptron", {"trainer": "perceptron"})):
        model = gmcrf.tagger(**params).fit(X, y)
        before, temperature = reliability(model, *test).error, calibrate(model, *dev).temperature
        print(f"| {name} | {temperature:.2f} | {before:.3f} | {reliability(model, *test).error:.3f} |")


if __name__ == "__main__":
    train, dev, test = (running_text(name, "\n") for name in ("eng.train", "eng.testa", "eng.testb"))
    model = gmcrf.tagger().fit(*train)
    methods(model, train, dev, test)
    cross_fit(model, test)
    thresholds(model, dev, test)
    other_models()
