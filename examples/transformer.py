"""A Hugging Face token classifier under a CRF, in your own loop: python transformer.py TRAIN TEST OUTPUT [ENCODER]

OUTPUT is a standard model that `pipeline("ner")` tags with. `load` adds the CRF, which lies beside it.
"""

import re
import sys
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForTokenClassification, AutoTokenizer, get_linear_schedule_with_warmup, set_seed

import gmcrf
from gmcrf.nn import SKIP, ChainCRF


def encode(tokenizer, sentences):
    """The encoder's input; each subword's word number, or -1; and the mask of first subwords, which the chain links."""
    # A word that the tokeniser would drop whole must still have a subword to bear its label.
    kept = [[word if tokenizer.tokenize(word) else tokenizer.unk_token for word in words] for words in sentences]
    inputs = tokenizer(kept, is_split_into_words=True, padding=True, return_tensors="pt")
    if (length := inputs["input_ids"].shape[1]) > tokenizer.model_max_length:
        raise ValueError(f"a sentence has {length} subwords, but the encoder reads {tokenizer.model_max_length}")
    numbers = torch.tensor([[-1 if n is None else n for n in inputs.word_ids(row)] for row in range(len(kept))])
    return inputs, numbers, (numbers >= 0) & (numbers.diff(prepend=torch.full((len(kept), 1), -1)) != 0)


def inside(label):
    return f"I-{label[2:]}" if label.startswith("B-") else label


def as_bio(tags):
    """Span tags of any scheme as the B-, I- and O that `pipeline` reads. A stray I- opens a span, as in IOB1."""
    bio = []
    for before, tag in zip(["O", *tags], tags):
        if not re.fullmatch("O|[BIESLUM]-.+", tag):
            sys.exit(f"the tag {tag!r} must be spelt like O, B-PER or I-PER, for pipeline to read it")
        goes_on = before[0] in "BIM" and tag[0] in "IMEL" and before[1:] == tag[1:]
        bio.append(tag if tag == "O" else ("I" if goes_on else "B") + tag[1:])
    return bio


def collate(tokenizer, label2id, examples):
    """Every subword gets a label, since `pipeline` reads them all: B-PER goes on as I-PER."""
    inputs, numbers, is_first = encode(tokenizer, [words for words, _ in examples])
    gold = torch.full_like(numbers, SKIP)
    for row, position in (numbers >= 0).nonzero().tolist():
        label = examples[row][1][numbers[row, position]]
        gold[row, position] = label2id[label if is_first[row, position] else inside(label)]
    return inputs, gold, is_first


def new_crf(config):
    labels = config.id2label.values()
    return ChainCRF(config.id2label, scheme="BIO" if any(label.startswith("B-") for label in labels) else "plain")


def fit(model, crf, tokenizer, examples, epochs):
    batches = torch.utils.data.DataLoader(
        examples, batch_size=16, shuffle=True, collate_fn=partial(collate, tokenizer, model.config.label2id)
    )
    # The encoder is pretrained, the head is new, and the transitions start at zero and must reach the logits' size.
    head = [parameter for name, parameter in model.named_parameters() if not name.startswith(model.base_model_prefix)]
    rates = [(model.base_model.parameters(), 5e-5), (head, 1e-3), (crf.parameters(), 1e-2)]
    optimizer, steps = torch.optim.AdamW([{"params": part, "lr": rate} for part, rate in rates]), epochs * len(batches)
    schedule = get_linear_schedule_with_warmup(optimizer, steps // 10, steps)
    model.train()
    for _ in range(epochs):
        for batch in batches:
            inputs, gold, is_first = (part.to(model.device) for part in batch)
            output = model(**inputs, labels=gold)
            # The model's own loss keeps its logits right without the CRF, which is how `pipeline` reads them.
            (output.loss + crf(output.logits, gold, is_first, reduction="token_mean")).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.eval()


def load(folder):
    model = AutoModelForTokenClassification.from_pretrained(folder)
    crf = new_crf(model.config)
    crf.load_state_dict(load_file(Path(folder, "crf.safetensors")))
    return model, crf, AutoTokenizer.from_pretrained(folder)


@torch.inference_mode()
def tag(model, crf, tokenizer, sentences):
    """The labels of lists of words."""
    labels = []
    for first in range(0, len(sentences), 32):
        inputs, _, is_first = encode(tokenizer, sentences[first : first + 32])
        labels += crf.names(crf.decode(model(**inputs.to(model.device)).logits, is_first))
    return labels


def main(train, test, output, encoder="distilbert/distilbert-base-cased", epochs=3):
    set_seed(0)
    (X, y), (X_test, y_test) = gmcrf.read(train, inputs=0), gmcrf.read(test, inputs=0)
    if gmcrf.evaluate(y, y)["scheme"] != "plain":
        y, y_test = list(map(as_bio, y)), list(map(as_bio, y_test))
    names = sorted({name for labels in y for label in labels for name in (label, inside(label))})
    numbering = {"id2label": dict(enumerate(names)), "label2id": {name: n for n, name in enumerate(names)}}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = AutoModelForTokenClassification.from_pretrained(encoder, **numbering).to(device)
    crf, tokenizer = new_crf(model.config).to(device), AutoTokenizer.from_pretrained(encoder, add_prefix_space=True)

    fit(model, crf, tokenizer, list(zip(X, y)), int(epochs))
    model.save_pretrained(output)
    tokenizer.save_pretrained(output)
    save_file(crf.state_dict(), Path(output, "crf.safetensors"))

    predicted = tag(model, crf, tokenizer, list(X_test))
    print(f"F1 {gmcrf.evaluate(y_test, predicted)['f1']:.4f}")
    return predicted


if __name__ == "__main__":
    main(*sys.argv[1:])
