"""Tiny Hugging Face encoders with random weights."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["the", "Japan", "beat", "US", "ab", "##ab"]


def word_piece_tokenizer():
    letters = string.ascii_letters + string.digits + string.punctuation
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *letters, *(f"##{letter}" for letter in letters)]
    return transformers.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)}, do_lower_case=False)


def byte_tokenizer():
    pieces = ["<s>", "<pad>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({piece: n for n, piece in enumerate(pieces)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")


def save_encoder(folder, kind="bert", positions=64):
    """Write an encoder of this model type as `save_pretrained` does, and return the folder."""
    tokenizer = word_piece_tokenizer() if kind in ("bert", "distilbert") else byte_tokenizer()
    sizes = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "vocab_size": len(tokenizer)}
    sizes |= {"intermediate_size": 32, "hidden_dim": 32, "d_ff": 32, "max_position_embeddings": positions}
    special = {"pad_token_id": tokenizer.pad_token_id, "bos_token_id": 0, "eos_token_id": 2}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, **sizes, **special)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
