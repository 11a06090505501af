"""The Hugging Face example, with a tiny encoder of random weights."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoTokenizer, DistilBertConfig, DistilBertModel, DistilBertTokenizer

import gmcrf

EXAMPLES = Path(__file__).parents[2] / "examples"
TRAIN, TEST = EXAMPLES / "sample/train.txt", EXAMPLES / "sample/test.txt"
RELOAD = """
import json, sys
from transformer import AutoTokenizer, Tagger, tag
model, tokenizer = Tagger.from_pretrained(sys.argv[1]), AutoTokenizer.from_pretrained(sys.argv[1])
print(json.dumps(tag(model, tokenizer, json.load(sys.stdin))))
"""


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLES / "transformer.py"))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Its subwords are letters, so most words have several."""
    folder, letters = tmp_path_factory.mktemp("encoder"), "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    DistilBertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)}).save_pretrained(folder)
    config = DistilBertConfig(vocab_size=len(pieces), dim=16, hidden_dim=16, n_layers=1, n_heads=1)
    DistilBertModel(config).save_pretrained(folder)
    return folder


def test_a_trained_model_gives_the_same_paths_in_a_new_process(example, encoder, tmp_path):
    found, sentences = example["main"](TRAIN, TEST, tmp_path, encoder), list(gmcrf.read(TEST, inputs=0)[0])
    assert list(map(len, found)) == list(map(len, sentences))
    assert len({label for labels in found for label in labels}) > 2
    script = f"import sys; sys.path.insert(0, {str(EXAMPLES)!r}){RELOAD}"
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path],
        input=json.dumps(sentences),
        text=True,
        capture_output=True,
        check=True,
    )
    assert json.loads(run.stdout) == found


def test_ill_formed_gold_does_not_stop_training(example, encoder, tmp_path, capsys):
    train = tmp_path / "train.txt"
    train.write_text("ada B-X\nlee I-X\n\n" * 3 + "see O\nbo I-X\n")
    assert len(example["main"](train, train, tmp_path, encoder)) == 4
    assert "Left out sentence 4: row 0, position 1: the gold is forbidden" in capsys.readouterr().err


def test_a_layer_that_the_checkpoint_lacks_starts_at_zero_with_its_constraints(example, encoder):
    config = DistilBertConfig.from_pretrained(encoder, id2label={0: "I-X", 1: "B-X", 2: "O"})
    config.scheme = "BIO"
    torch.use_deterministic_algorithms(True)  # which fills fresh memory with NaN
    try:
        model = example["Tagger"].from_pretrained(encoder, config=config)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(parameter.requires_grad and not parameter.any() for parameter in model.crf.parameters())
    assert model.crf.names(model.crf.decode(torch.tensor([[[9.0, 1, 0]] * 2]))) == [["B-X", "I-X"]]
    [labels] = example["tag"](model, AutoTokenizer.from_pretrained(encoder), [["a", "\u200b", "word"]])
    assert len(labels) == 3
