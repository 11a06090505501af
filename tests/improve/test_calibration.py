"""Temperatures and thresholds."""

import json
from dataclasses import replace

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, DataError, ModelFileError
from gmcrf.improve import calibrate, choose_threshold, reliability
from gmcrf.improve.calibration.outcomes import Outcomes
from gmcrf.improve.calibration.threshold import lowest_threshold
from tests.improve.names import FORMS, examples, overconfident, sentences, spans_of
from tests.model.fixtures import make_calibrated
from tests.nn.conftest import one_thread  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")

DEV, NEW = sentences(1, 400), sentences(2, 400)
STRUCTURES = [{}, {"structure": "skip"}, {"structure": "segments"}, {"candidates": 3}, {"emitter": "bilstm"}]


def at_temperature(model, temperature):
    model.fitted_ = replace(model.fitted_, temperature=temperature)
    return model


@pytest.mark.parametrize("form", FORMS)
def test_calibration_lowers_the_error_on_new_data_and_keeps_the_predictions(form):
    model, new = overconfident(form), examples(form, 2, 600)
    before, scores = reliability(model, *new), model.evaluate(*new)
    report = calibrate(model, *map(iter, examples(form, 1, 600)))
    assert report.temperature > 1.2
    assert sum(one.predictions * (one.probability - one.precision) for one in report.bins) == pytest.approx(0, abs=2)
    assert reliability(model, *new).error < 0.7 * before.error
    assert model.evaluate(*new)["confusion"] == scores["confusion"]


def test_an_underconfident_model_is_sharpened_and_a_second_calibration_starts_afresh():
    model = overconfident(c2=20, margin=0)
    first = calibrate(model, *DEV).temperature
    assert first < 0.8
    assert calibrate(model, *DEV).temperature == first


@pytest.mark.parametrize("params", STRUCTURES, ids=str)
def test_a_temperature_raises_each_labellings_probability_to_a_power(params):
    if "emitter" in params:
        pytest.importorskip("torch")
        params = params | {"max_iter": 2}
    X = [["Nb", "saw", "Nb"]]
    raw, warm = (at_temperature(overconfident(**params), t).predict_n_best(X, 200)[0] for t in (1, 2.5))
    powers = {tuple(labels): probability ** (1 / 2.5) for labels, probability in raw}
    expected = {labels: power / sum(powers.values()) for labels, power in powers.items()}
    assert {tuple(labels): probability for labels, probability in warm} == pytest.approx(expected, abs=1e-4)
    assert warm[0][0] == raw[0][0]


def test_every_probability_agrees_with_the_calibrated_distribution():
    model, words = at_temperature(overconfident(), 3), ["we", "saw", "Nzz"]
    ranked = model.predict_n_best([words], 200)[0]
    best, probability = ranked[0]
    marginal = sum(p for labels, p in ranked if labels[2] == best[2])
    assert np.exp(model.log_likelihood([words], [best])[0]) == pytest.approx(probability, abs=1e-5)
    assert model.predict_marginals_single(words)[2][best[2]] == pytest.approx(marginal, abs=1e-5)
    assert model.spans(" ".join(words))[-1].probability == pytest.approx(marginal, abs=1e-5)
    explanation = model.explain(words, 2)
    assert explanation.probabilities[0] == pytest.approx(marginal, abs=1e-5)
    runner_up = next(p for labels, p in ranked if labels[2] != best[2])
    assert explanation.difference == pytest.approx(np.log(probability / runner_up), abs=1e-4)


def test_the_temperature_is_saved_and_exported():
    X, y = [[{"w": word} for word in words] for words in DEV[0]], DEV[1]
    model = CRF(c2=0.01).fit(X[:80], y[:80])
    assert calibrate(model, X[80:], y[80:]).temperature > 1.1
    for format in ("gmcrf", "crfsuite"):
        marginals = gmcrf.loads(model.to_bytes(format)).predict_marginals_single(X[-1])
        assert marginals == [pytest.approx(row, abs=1e-5) for row in model.predict_marginals_single(X[-1])]


def test_a_calibrated_model_of_an_earlier_release_keeps_its_probabilities():
    model = gmcrf.load(make_calibrated.HERE / "calibrated.crf")
    expected = json.loads((make_calibrated.HERE / "calibrated.json").read_text())
    assert model.fitted_.temperature != 1
    assert model.predict_marginals_single(make_calibrated.WORDS) == [pytest.approx(row, abs=1e-5) for row in expected]


@pytest.mark.parametrize("temperature", [1e-30, 1e30])
def test_a_file_with_an_absurd_temperature_is_refused(temperature):
    with pytest.raises(ModelFileError, match="temperature"):
        gmcrf.loads(at_temperature(overconfident(), temperature).to_bytes())


@pytest.mark.parametrize(("method", "warm_start"), [("fit", False), ("fit", True), ("partial_fit", False)])
def test_a_refit_forgets_the_calibration(method, warm_start):
    models = [at_temperature(overconfident(), t).set_params(warm_start=warm_start, max_iter=5) for t in (1, 3)]
    raw, warm = (getattr(model, method)(*sentences(3, 20)).to_bytes() for model in models)
    assert raw == warm


def test_the_error_is_that_of_each_spans_exact_probability():
    model, (X, y) = overconfident(), sentences(1, 60)
    gaps, count = np.zeros(5), 0
    for words, predicted, gold in zip(X, model.predict(X), y):
        ends = [*model.infer(words).marginals[:, [tag[0] == "I" for tag in model.classes_]].sum(axis=1), 0]
        for start, end, kind in spans_of(predicted):
            allowed = [None] * start + predicted[start:end] + [None] * (len(words) - end)
            if end < len(words) and ends[end]:
                allowed[end] = {tag for tag in model.classes_ if tag != f"I-{kind}"}
            stated = np.exp(model.log_likelihood([words], [allowed])[0])
            gaps[sum(stated >= edge for edge in (0.5, 0.7, 0.9, 0.99))] += stated - (
                (start, end, kind) in spans_of(gold)
            )
            count += 1
    assert reliability(model, X, y).error == pytest.approx(np.abs(gaps).sum() / count, abs=1e-4)


def test_unknown_gold_is_not_judged():
    model, (X, y) = overconfident(), DEV
    assert reliability(model, X, y[:200] + [None] * 200) == reliability(model, X[:200], y[:200])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (sentences(0, 80), "that the model was not trained on"),
        ((DEV[0], [[tag.replace("-", "-X") for tag in tags] for tags in DEV[1]]), "with the model's labels"),
        (([], []), "0 right and 0 wrong"),
    ],
)
def test_data_that_cannot_calibrate_leaves_the_model_alone(data, message):
    model = at_temperature(overconfident(), 3)
    with pytest.raises(DataError, match=message):
        calibrate(model, *data)
    assert model.fitted_.temperature == 3


def test_only_taggers_are_calibrated():
    model = CRF([gmcrf.Nodes(gmcrf.templates.word, layer=name) for name in "ab"])
    model.fit([["x"]], [{"a": ["A"], "b": ["B"]}])
    with pytest.raises(DataError, match="needs a tagger"):
        calibrate(model, [["x"]], [{"a": ["A"], "b": ["B"]}])


@pytest.mark.parametrize("form", ["tokens", "texts", "background"])
def test_a_threshold_gives_what_it_says_and_holds_on_new_data(form):
    model, dev, new = overconfident(form), examples(form, 1, 600), examples(form, 2, 600)
    threshold = choose_threshold(model, *dev, 0.92)

    def scores(X, y):
        predicted = model.predict(X, threshold=threshold.value)
        if form != "texts":
            return gmcrf.evaluate(y, predicted)
        right = [span[:3] in gold for spans, gold in zip(predicted, y) for span in spans]
        return {"precision": np.mean(right), "recall": sum(right) / sum(map(len, y)), "predicted": len(right)}

    assert [scores(*dev)[key] for key in ("precision", "recall", "predicted")] == pytest.approx(threshold[1:])
    assert model.evaluate(*new)["precision"] < 0.92 <= scores(*new)["precision"]


def test_a_threshold_withholds_whole_spans_by_their_probability():
    model, X = overconfident(), NEW[0][:100]
    all_spans = model.spans(list(map(" ".join, X)))
    kept = [[span for span in spans if span.probability >= 0.9] for spans in all_spans]
    assert model.spans(list(map(" ".join, X)), threshold=0.9) == kept != all_spans
    for words, tags, spans in zip(X, model.predict(X, threshold=0.9), kept):
        assert [(" ".join(words[a:b]), kind) for a, b, kind in spans_of(tags)] == [(s.text, s.label) for s in spans]


def test_a_plain_tag_without_a_background_is_withheld_as_a_question_mark():
    model, X = overconfident("plain"), NEW[0][:50]
    expected = [
        [tag if row[tag] >= 0.9 else "?" for tag, row in zip(*pair)]
        for pair in zip(model.predict(X), model.predict_marginals(X))
    ]
    assert model.predict(X, threshold=0.9) == expected != model.predict(X)


def test_a_threshold_seldom_fails_even_if_errors_come_in_clusters():
    """Probabilities are uniform on 0.5 to 1 and true, so the precision above t is (1 + t) / 2."""
    random, values = np.random.default_rng(0), []
    for _ in range(40):
        stated = random.uniform(0.5, 1, 500)
        columns = (column.repeat(5) for column in (stated, random.random(500) < stated, np.arange(500)))
        values.append(lowest_threshold(Outcomes(*columns, 2500, "spans"), 0.85).value)
    assert np.mean(np.array(values) < 0.7) <= 0.05
    assert np.median(values) < 0.82


def test_a_precision_that_too_few_data_cannot_show_is_refused():
    flawless = Outcomes(np.ones(73), np.ones(73, bool), np.arange(73), 73, "spans")
    assert lowest_threshold(flawless, 0.95).value == 0
    with pytest.raises(DataError, match="it takes 381 spans even if all are right"):
        lowest_threshold(flawless, 0.99)
    with pytest.raises(ValueError, match=r"such as 0\.95"):
        choose_threshold(overconfident(), *DEV, 95)
    with pytest.raises(ValueError, match="threshold must be"):
        overconfident().predict(DEV[0], threshold=95)
