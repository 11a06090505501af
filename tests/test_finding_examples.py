"""The examples that find the model discover what was planted, and beat their plain alternatives."""

import random

from tests.test_structure_examples import run


def test_induction_finds_an_exclusive_or(tmp_path, capsys):
    rng = random.Random(0)
    for name in ("train", "test"):
        with open(tmp_path / name, "w") as file:
            for _ in range(60):
                rows = [(rng.choice("ab"), rng.choice("XY")) for _ in range(6)]
                file.writelines(
                    f"{word} {tag} {'same' if (word == 'a') == (tag == 'X') else 'other'}\n" for word, tag in rows
                )
                file.write("\n")
    atoms, induced = run("induction", tmp_path / "train", tmp_path / "test", 1)
    assert atoms < 0.7 and induced == 1
    assert "tag[0]=X & word[0]=a" in capsys.readouterr().out


def test_the_tree_joins_the_labels_that_depend_on_each_other(tmp_path):
    """The word says little. Only nouns have a case, and only one case has a plural."""
    rng = random.Random(0)
    bundles = [
        ("VERB", "_"),
        ("ADV", "_"),
        ("NOUN", "Case=Acc"),
        ("NOUN", "Case=Nom|Number=Plur"),
        ("NOUN", "Case=Dat"),
    ]
    for name in ("train.conllu", "test.conllu"):
        with open(tmp_path / name, "w") as file:
            for tag, features in rng.choices(bundles, [7, 1, 4, 4, 4], k=400):
                file.write(f"1\tword\t_\t{tag}\t_\t{features}\t0\troot\t_\t_\n\n")
    tree, scores = run("label_tree", tmp_path / "train.conllu", tmp_path / "test.conllu")
    assert set(map(frozenset, tree)) == {frozenset(["POS", "Case"]), frozenset(["Case", "Number"])}
    assert scores["independent"] == 0 and scores["tree"] > 0.3
