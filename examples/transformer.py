"""A Hugging Face encoder under a CRF, run by Trainer: python transformer.py TRAIN TEST OUTPUT [ENCODER]"""

import sys
from functools import partial

import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedModel, Trainer, TrainingArguments, set_seed

import gmcrf
from gmcrf.nn import SKIP, ChainCRF


class Tagger(PreTrainedModel):
    config_class = AutoConfig
    base_model_prefix = "encoder"
    _supports_sdpa = True

    def __init__(self, config, encoder=None):
        super().__init__(config)
        self.encoder = AutoModel.from_config(config) if encoder is None else encoder
        self.classifier = torch.nn.Linear(config.hidden_size, config.num_labels)
        self.crf = ChainCRF(config.id2label, scheme=config.scheme)
        self.post_init()

    def forward(self, input_ids, attention_mask, first_subwords, labels=None):
        hidden = self.encoder(input_ids, attention_mask=attention_mask).last_hidden_state
        emissions = self.classifier(hidden)
        result = {} if labels is None else {"loss": self.crf(emissions, labels, first_subwords)}
        return result if self.training else {**result, "paths": self.crf.decode(emissions, first_subwords)}


def encode(tokenizer, sentences):
    """A batch in which each word is marked by its first subword. The chain links only those."""
    # A word that the tokeniser would drop whole must still have a subword to bear its label.
    words = [[word if tokenizer.tokenize(word) else tokenizer.unk_token for word in own] for own in sentences]
    batch = tokenizer(words, is_split_into_words=True, padding=True, return_token_type_ids=False, return_tensors="pt")
    batch["first_subwords"] = torch.zeros_like(batch["input_ids"], dtype=torch.bool)
    for row, own in enumerate(words):
        batch["first_subwords"][row, [batch.word_to_tokens(row, word).start for word in range(len(own))]] = True
    return batch


def collate(tokenizer, names, examples):
    batch = encode(tokenizer, [words for words, _ in examples])
    batch["labels"] = torch.full_like(batch["input_ids"], SKIP)
    batch["labels"][batch["first_subwords"]] = torch.tensor([names.index(y) for _, labels in examples for y in labels])
    return batch


def well_formed(crf, sentences, golds):
    """Most corpora have a few slips, such as I-PER after O, to which the scheme gives no probability."""
    for number, (words, labels) in enumerate(zip(sentences, golds), 1):
        try:
            crf(torch.zeros(1, len(labels), crf.num_labels), torch.tensor([list(map(crf.labels.index, labels))]))
            yield words, labels
        except gmcrf.DataError as error:
            print(f"Left out sentence {number}: {error}", file=sys.stderr)


def tag(model, tokenizer, sentences):
    """The labels of lists of words."""
    batches = (encode(tokenizer, sentences[i : i + 32]).to(model.device) for i in range(0, len(sentences), 32))
    with torch.inference_mode():
        return [labels for batch in batches for labels in model.crf.names(model.eval()(**batch)["paths"])]


def main(train, test, output, encoder="distilbert/distilbert-base-uncased"):
    set_seed(0)
    (X, y), (X_test, y_test) = gmcrf.read(train, inputs=0), gmcrf.read(test, inputs=0)
    names = sorted({name for labels in y for name in labels})
    config = AutoConfig.from_pretrained(encoder, id2label=dict(enumerate(names)))
    config.scheme = gmcrf.evaluate(y, y).get("scheme")
    model = Tagger(config, AutoModel.from_pretrained(encoder))
    tokenizer = AutoTokenizer.from_pretrained(encoder, add_prefix_space=True)

    # The transitions start at zero and are few, so they take a far larger step than the encoder.
    groups = [{"params": part.parameters(), "lr": rate} for part, rate in zip(model.children(), [5e-5, 1e-3, 1e-2])]
    trainer = Trainer(
        model,
        TrainingArguments(output, num_train_epochs=3, save_strategy="no", dataloader_pin_memory=False),
        data_collator=partial(collate, tokenizer, names),
        train_dataset=list(well_formed(model.crf, X, y)),
        optimizers=(torch.optim.AdamW(groups), None),
    )
    trainer.train()
    model.save_pretrained(output)
    tokenizer.save_pretrained(output)

    found = tag(model, tokenizer, list(X_test))
    print(f"F1 {gmcrf.evaluate(y_test, found)['f1']:.4f}")
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
