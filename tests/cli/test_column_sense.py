"""The check of sense: columns that would train nonsense are refused, and the advice works in every command."""

import random
import re
from pathlib import Path

import pytest

import gmcrf
from tests.io.kept_columns import SENTENCES, TAGS, WORDS, lines, table

QUICK = "-o m.crf -q --threads 1 --max-iter 2"
_rng = random.Random(0)
NAMES = ["".join(_rng.choices("abcdefghijklmnop", k=5)) for _ in range(100)]


def with_names(row):
    """`lines` with a `name` that is different for each token."""
    return lines(lambda **fields: row.format(**fields, name=NAMES[fields["n"]], other=NAMES[-1 - fields["n"]]))


# A file, the options that it is given, and the fault that is named.
NONSENSE = {
    "tags, then more": (lines("{word} {tag} {pos}"), "", "column 1 holds span tags, but the last holds 'NNP'"),
    "gold and predictions": (lines("{word} {tag} {tag}"), "", "column 1 holds the same tags as the label"),
    "plain twins": (lines("{word} {pos} {pos}"), "", "column 1 holds the same tags as the label"),
    "numbers as words": (lines("{i} {word} {tag}"), "--inputs 0", "column 0 numbers the tokens"),
    "numbers as labels": (lines("{i} {word} {pos}"), "--inputs 1 --label 0", "column 0, which numbers the tokens"),
    "tags as words": (lines("{tag} {word}"), "--inputs 0 --label 1", "column 0 holds span tags"),
    "one word": (lines("en {word} {tag}"), "", "column 0 is always 'en'"),
    "plain tags as words": (lines("{pos} {word}"), "--label 1", "the label is column 1, which has 19 different"),
    "open labels": (with_names("{word} {pos} {name}"), "", "which has 80 different values in 80 tokens"),
    "fractions": (lines("{word} {pos} 0.{i}234"), "", "the label is column 2, which has"),
    "named": (table("{s},{word},{tag}", "sentence,word,tag\n"), "--inputs sentence", "column sentence numbers"),
    "ID as words": (lines("{i}\t{word}\t{tag}", "# global.columns = ID FORM NE\n"), "--inputs ID", "ID numbers"),
}


def advice_in(message):
    return re.findall(r"--inputs [\w,]+(?: --label \w+)?", message)


@pytest.mark.parametrize("case", NONSENSE)
def test_nonsense_is_refused_and_the_advice_works(run, case):
    text, options, fault = NONSENSE[case]
    Path("a.txt").write_text(text)
    message = run.error(f"train a.txt {QUICK} {options}")
    assert fault in message and advice_in(message)
    for advice in advice_in(message):
        run(f"train a.txt {QUICK} --dev a.txt {advice}")
        run("eval m.crf a.txt")
    run(f"train a.txt {QUICK} --dev a.txt {options} --trust-columns")


@pytest.mark.parametrize(
    "command",
    ["convert a.txt -o - --to csv", *(f"{name} a.txt --folds 2 -q" for name in ("eval", "errors", "suspects"))],
)
def test_every_command_takes_the_advice_that_it_gives(run, command):
    Path("a.txt").write_text(lines("{word} {tag} {pos}"))
    message = run.error(command)
    assert "--trust-columns" in message
    run(f"{command} {advice_in(message)[0]}")
    run(f"{command} --trust-columns")


def test_python_takes_the_advice_too(run):
    Path("a.txt").write_text(lines("{word} {tag} {pos}"))
    with pytest.raises(gmcrf.DataError, match="--inputs 0,2 --label 1"):
        gmcrf.read("a.txt")
    assert gmcrf.read("a.txt", inputs="0,2", label=1)[1] == TAGS
    assert gmcrf.read("a.txt", trust_columns=True)[1] == [[pos for _, pos, _ in tokens] for tokens in SENTENCES]


def test_a_model_has_its_columns_already(run):
    assert "--trust-columns needs --folds" in run("eval chunk.crf test.txt --trust-columns", status=2).stderr


def test_trust_does_not_hide_the_sentences_of_a_later_file(run):
    Path("a.csv").write_text(table("{s},{word},{tag}"))
    X, _ = gmcrf.read("a.csv", inputs=1, label=2, trust_columns=True)
    assert gmcrf.read("a.csv", like=X, trust_columns=True)[1] == TAGS


@pytest.mark.parametrize("command", [f"train a.txt {QUICK}", f"train a.txt a.txt {QUICK}", "eval a.txt --folds 2 -q"])
def test_one_label_is_nothing_to_learn(run, command):
    Path("a.txt").write_text(lines("{word} O"))
    assert "every token has the label 'O'" in run.error(command)
    run(f"{command} --trust-columns")


@pytest.mark.parametrize("spell", [" ".join, str])
def test_a_sentence_in_each_row_is_refused(run, spell):
    rows = (f"{spell(words)}\t{spell(tags)}\n" for words, tags in zip(WORDS, TAGS))
    Path("a.tsv").write_text("tokens\tner_tags\n" + "".join(rows))
    assert "hold whole sentences and their tags" in run.error(f"train a.tsv {QUICK}")


def test_a_lone_column_leaves_no_input(run):
    Path("a.txt").write_text(lines("{word}"))
    assert "with 1 column, no input is left" in run.error(f"train a.txt {QUICK}")


@pytest.mark.parametrize(
    ("text", "inputs", "label"),
    [
        (lines("{pos} {word}"), (1,), 0),
        (lines("{tag} {word} {pos}"), (1, 2), 0),
        (lines("{word} {pos} {tag} _"), (0, 1), 2),
        (lines(lambda word, tag, n, **_: f"{word} {tag} {tag if n == 0 else 'O'}"), (0,), 1),
    ],
    ids=["plain tags first", "span tags first", "a blank column", "nested spans"],
)
def test_a_plain_reading_is_taken_and_named(run, text, inputs, label):
    Path("a.txt").write_text(text)
    with pytest.warns(gmcrf.DataWarning, match=f"read as with --inputs {','.join(map(str, inputs))} --label {label}"):
        layout = gmcrf.read("a.txt")[0].layout
    assert (layout.inputs, layout.label) == (inputs, (label,))


@pytest.mark.filterwarnings("error::gmcrf.DataWarning")
@pytest.mark.parametrize(
    "text",
    [
        with_names("{name}s {name}"),
        lines(lambda word, pos, tag, **_: f"{word} {pos} {'O' if tag == 'O' else 'I-NP'} {tag}"),
        lines(lambda n, tag, **_: f"{'ACGT'[n * n % 7 % 4]} {'exon' if tag == 'O' else 'intron'}"),
        lines(lambda word, tag, **_: f"{word} {len(tag)}"),
        lines(lambda n, tag, **_: f"{n * n % 11} {tag}"),
    ],
    ids=["lemmas", "chunks as inputs", "bases", "numbered labels", "numbers as words"],
)
def test_unusual_but_sound_files_are_read_as_they_stand(run, text):
    Path("a.txt").write_text(text)
    layout = gmcrf.read("a.txt")[0].layout
    assert layout.inputs + layout.label == tuple(range(layout.width))
