"""The Hugging Face example, with a tiny encoder of random weights."""

import runpy
from pathlib import Path

import pytest
import torch

from gmcrf.nn import ChainCRF

transformers = pytest.importorskip("transformers")

EXAMPLE = Path(__file__).parents[2] / "examples/transformer.py"
# In IOB1, which the example must turn into the tags that the pipeline reads.
CORPUS = "ada I-PER\nsees O\nrio I-LOC\n\nrio I-LOC\nsees O\nada I-PER\nada B-PER\n"


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As the suite's, but already while this module's model is trained."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """Each word has two subwords."""
    folder = tmp_path_factory.mktemp("encoder")
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "##da", "see", "##s", "ri", "##o"]
    vocab = {piece: number for number, piece in enumerate(pieces)}
    transformers.DistilBertTokenizer(vocab=vocab, model_max_length=20).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(vocab_size=len(pieces), dim=64, hidden_dim=16, n_layers=1, n_heads=1)
    transformers.DistilBertModel(config).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def trained(example, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    (corpus := folder / "train.txt").write_text(CORPUS)
    predicted = example["main"](corpus, corpus, folder, encoder, epochs=80)
    assert predicted == [["B-PER", "O", "B-LOC"], ["B-LOC", "O", "B-PER", "B-PER"]]
    return folder


@pytest.mark.parametrize("strategy", ["simple", "first"])
def test_the_stock_pipeline_tags_with_the_saved_folder(trained, strategy):
    entities = transformers.pipeline("ner", str(trained), aggregation_strategy=strategy)("ada sees rio")
    assert [(entity["word"], entity["entity_group"]) for entity in entities] == [("ada", "PER"), ("rio", "LOC")]


def test_the_crf_is_loaded_with_its_weights_and_constraints(example, trained):
    model, crf, tokenizer = example["load"](trained)
    assert crf.transitions.any() and crf.scheme == "BIO"
    assert example["tag"](model, crf, tokenizer, [["ada", "sees", "rio"]]) == [["B-PER", "O", "B-LOC"]]
    assert len(example["tag"](model, crf, tokenizer, [["a", "\u200b", "word"]])[0]) == 3
    with pytest.raises(ValueError, match="a sentence has 22 subwords, but the encoder reads 20"):
        example["tag"](model, crf, tokenizer, [["ada"] * 10])


@pytest.mark.parametrize(
    "tags", ["I-X I-X B-X O I-Y", "I-X E-X I-X O I-Y", "B-X E-X S-X O S-Y", "B-X L-X U-X O U-Y", "B-X I-X B-X O I-Y"]
)
def test_any_scheme_and_ill_formed_gold_become_bio(example, tags):
    assert example["as_bio"](tags.split()) == ["B-X", "I-X", "B-X", "O", "B-Y"]


def test_tags_that_the_pipeline_would_misread_are_refused(example, encoder, tmp_path):
    (corpus := tmp_path / "train.txt").write_text("ada PER-B\nada PER-I\nsees O\nrio LOC-B\n")
    with pytest.raises(SystemExit, match="'PER-B' must be spelt like"):
        example["main"](corpus, corpus, tmp_path, encoder)


def test_plain_tags_stay_as_they_are(example, encoder, tmp_path):
    (corpus := tmp_path / "train.txt").write_text("ada NOUN\nsees VERB\nrio NAME\n")
    assert set(example["main"](corpus, corpus, tmp_path, encoder)[0]) <= {"NOUN", "VERB", "NAME"}


def test_a_layer_that_the_checkpoint_lacks_starts_at_zero_with_its_constraints(encoder):
    class Tagger(transformers.DistilBertForTokenClassification):
        def __init__(self, config):
            super().__init__(config)
            self.crf = ChainCRF(config.id2label, scheme="BIO")

    torch.use_deterministic_algorithms(True)  # which fills fresh memory with NaN
    try:
        model = Tagger.from_pretrained(encoder, id2label={0: "I-X", 1: "B-X", 2: "O"})
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(parameter.requires_grad and not parameter.any() for parameter in model.crf.parameters())
    assert model.crf.names(model.crf.decode(torch.tensor([[[9.0, 1, 0]] * 2]))) == [["B-X", "I-X"]]
