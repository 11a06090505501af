from pathlib import Path

import pytest

import gmcrf


@pytest.mark.parametrize("name", ["sgd", "adagrad", "perceptron", "passive-aggressive", "arow", "svm"])
def test_a_trainer_and_a_seed(run, name):
    for model, seed in [("one", 1), ("again", 1), ("other", 2)]:
        assert run.json(f"train train.txt -o {model} --trainer {name} --seed {seed} --max-iter 6")["iterations"] == 6
    one, again, other = (list(gmcrf.load(Path(model)).weights()) for model in ("one", "again", "other"))
    assert one == again != other
    assert run.json("eval one test.txt")["accuracy"] > run.json("eval chunk.crf test.txt")["accuracy"] - 0.1


@pytest.mark.parametrize(("text", "weights"), [("balanced", "balanced"), ("VP=3,B-NP=0.5", {"VP": 3, "B-NP": 0.5})])
def test_class_weights(run, text, weights):
    run.json(f"train train.txt -o model --class-weight {text}")
    assert gmcrf.load(Path("model")).class_weight == weights


@pytest.mark.parametrize("text", ["auto", "VP", "VP=0", "VP=1.2.3", "VP=2,NP", "''"])
def test_wrong_class_weights_are_refused(run, text):
    assert "--class-weight" in run(f"train train.txt -o model --class-weight {text}", status=2).stderr
