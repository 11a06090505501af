"""Encoders' folders and configs that are unusual, or that name code."""

import json
import shutil

import pytest
import transformers

import gmcrf
from gmcrf.errors import OptionError
from gmcrf.nn import FineTunedEncoder, FrozenEncoder
from gmcrf.nn.pretrained import config
from gmcrf.templates import Nodes
from tests.encoders import save_encoder

X, y = [["the", "Japan"], ["US", "beat"]], [["x", "y"], ["y", "x"]]
KERNEL = "kernels-community/none"


@pytest.fixture
def variant(tiny, tmp_path):
    def copy(**entries):
        folder = shutil.copytree(tiny, tmp_path / "variant")
        (folder / "config.json").write_text(json.dumps(json.loads((tiny / "config.json").read_text()) | entries))
        return folder

    return copy


@pytest.fixture(autouse=True)
def no_kernels(monkeypatch):
    def refuse(name, *args, **options):
        pytest.fail(f"the kernel {name} was asked for")

    monkeypatch.setattr("transformers.modeling_utils.lazy_import_flash_attention", refuse)


def fit(encoder):
    return gmcrf.CRF([Nodes(encoder)], max_iter=None, n_jobs=1).fit(X, y)


@pytest.mark.parametrize(
    "entries",
    [
        {"attn_implementation": KERNEL},
        {"attn_implementation": "flash_attention_2"},
        {"attribute_map": {"other": "_attn_implementation_internal"}, "other": KERNEL},
        {"return_dict": False},
    ],
)
def test_a_config_does_not_choose_how_the_encoder_runs(variant, entries):
    encoder = FrozenEncoder(variant(**entries))
    model, architecture = fit(encoder), encoder.network.architecture
    architecture.config = json.dumps(json.loads(architecture.config) | entries)  # as a stranger's model file may
    assert gmcrf.loads(model.to_bytes()).predict(X) == y


def test_paths_in_a_config_are_not_saved(variant):
    folder = variant(tokenizer_name="/home/secret", task={"_name_or_path": "secret/a", "data_dir": "secret"})
    assert b"secret" not in fit(FrozenEncoder(folder)).to_bytes()


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"model_type": "clip"}, "not a text encoder"),
        ({"model_type": "timm_wrapper"}, "not a text encoder"),
        ({"model_type": "yoso"}, "never runs"),
        ({"model_type": "newer"}, "has no model of the type"),
        ({"model_type": "bert", "quantization_config": {"quant_method": "mxfp4"}}, "quantised"),
    ],
)
def test_other_models_are_refused(entries, cause):
    with pytest.raises(gmcrf.DataError, match=cause):
        config.settings_from(entries)


def test_a_tokeniser_with_more_pieces_than_embeddings_is_refused(variant):
    folder = variant()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["German"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(gmcrf.DataError, match="resize_token_embeddings"):
        FrozenEncoder(folder)


def test_settings_for_each_layer_are_cut_with_the_layers(tmp_path):
    folder = save_encoder(tmp_path, "longformer", positions=520)
    assert fit(FrozenEncoder(folder)).predict(X) == y


def test_training_afresh_says_where_to_put_the_folder(tiny, tmp_path, monkeypatch):
    model = gmcrf.loads(gmcrf.CRF([Nodes(FineTunedEncoder(tiny))], max_iter=1, n_jobs=1).fit(X, y).to_bytes())
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gmcrf.DataError, match=f"a link to it, at ./{tiny.name}"):
        model.fit(X, y)
    shutil.copytree(tiny, tiny.name)
    model.fit(X, y)


@pytest.mark.parametrize("kind", [FrozenEncoder, FineTunedEncoder])
@pytest.mark.filterwarnings("ignore:training has not converged")
def test_the_environment_sets_the_precision_of_a_saved_model(tiny, kind, monkeypatch):
    saved = gmcrf.CRF([Nodes(kind(tiny))], max_iter=1, n_jobs=1).fit(X, y).to_bytes()

    def probability(precision):
        monkeypatch.setenv("GMCRF_PRECISION", precision)
        return gmcrf.loads(saved).predict_marginals(X)[0][0]["x"]

    assert probability("float32") != probability("bfloat16") == pytest.approx(probability("float32"), abs=0.05)
    with pytest.raises(OptionError, match=r"^GMCRF_PRECISION: 'double'"):
        probability("double")
