from pathlib import Path

import pytest

import gmcrf


@pytest.mark.parametrize("name", ["sgd", "adagrad", "perceptron", "passive-aggressive", "arow"])
def test_a_trainer_and_a_seed(run, name):
    for model, seed in [("one", 1), ("again", 1), ("other", 2)]:
        assert run.json(f"train train.txt -o {model} --trainer {name} --seed {seed} --max-iter 6")["iterations"] == 6
    one, again, other = (list(gmcrf.load(Path(model)).weights()) for model in ("one", "again", "other"))
    assert one == again != other
    assert run.json("eval one test.txt")["accuracy"] > run.json("eval chunk.crf test.txt")["accuracy"] - 0.1
