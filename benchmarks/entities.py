"""Raw text to spans, on CoNLL-2003 as running text: accuracy, calibration, and speed beside sklearn-crfsuite."""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import sklearn_crfsuite
from common import GMCRF, data, duration, header, process, row, timed

import gmcrf
from gmcrf.io.columns.corpus import read_corpus
from gmcrf.labels.schemes import spans

CORPUS = data() / "sequences/conll2003"
TEST = sys.argv[1] if sys.argv[1:] else "eng.testb"
NO_SPACE_BEFORE = re.compile(r"[.,:;!?%)]$|'s$|n't$")


def running_text(name, between=None):
    """Texts and spans, with punctuation as people type it: a text per sentence, or documents joined by `between`."""
    corpus = read_corpus(CORPUS / name, inputs=0)
    words, offsets = corpus.inputs.tokens, corpus.inputs.offsets
    firsts = set(offsets.tolist())
    found = spans(*corpus.labels, offsets, "IOB1")
    entities = {start: (end, found.kinds[kind]) for start, end, kind in zip(*(part.tolist() for part in found[:3]))}
    bounds = (offsets if between is None else offsets[corpus.documents]).tolist()
    texts, gold = [], []
    for begin, end in zip(bounds, bounds[1:]):  # noqa: RUF007
        text, starts = "", {}
        for t in range(begin, end):
            if t > begin:
                text += (
                    between if t in firsts else "" if NO_SPACE_BEFORE.match(words[t]) or words[t - 1] in "($" else " "
                )
            starts[t] = len(text)
            text += words[t]
        texts.append(text)
        own = [(t, *entities[t]) for t in range(begin, end) if t in entities]
        gold.append([(starts[t], starts[stop - 1] + len(words[stop - 1]), kind) for t, stop, kind in own])
    return texts, gold


def accuracy():
    print("| Training and test data | F1 |\n|---|--:|")
    columns = gmcrf.tagger().fit(*gmcrf.read(CORPUS / "eng.train", inputs=0))
    print(f"| Columns of words and labels | {100 * columns.evaluate(*gmcrf.read(CORPUS / TEST, inputs=0))['f1']:.2f} |")
    forms = {
        "A text per sentence": None,
        "Documents, sentences run together": " ",
        "Documents, a line per sentence": "\n",
    }
    for name, between in forms.items():
        model = gmcrf.tagger().fit(*running_text("eng.train", between))
        print(f"| {name} | {100 * model.evaluate(*running_text(TEST, between))['f1']:.2f} |", flush=True)
    print(f"| Trained on the columns, tested on sentences | {100 * columns.evaluate(*running_text(TEST))['f1']:.2f} |")
    return model


def calibration(model):
    texts, gold = running_text(TEST, "\n")
    pairs = [(span.probability, span[:3] in own) for found, own in zip(model.spans(texts), gold) for span in found]
    stated, right = np.array(pairs).T
    edges = [0, 0.5, 0.7, 0.9, 0.99, 1]
    bins = np.digitize(stated, edges[1:-1])
    print("\n| Probability | Spans | Mean | Correct |\n|---|--:|--:|--:|")
    error = 0
    for b in range(len(edges) - 1):
        own = bins == b
        error += abs(stated[own].sum() - right[own].sum()) / len(stated)
        print(f"| {edges[b]} to {edges[b + 1]} | {own.sum():,} | {stated[own].mean():.3f} | {right[own].mean():.3f} |")
    print(f"\nThe expected calibration error over these bins is {error:.3f}.\n")


TOKEN = re.compile(r"[^\W\d_]+|\d+(?:[.,]\d+)*|\S")
RUNS = re.compile(r"(.)\1+")
CLASSES = str.maketrans(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789", "X" * 26 + "x" * 26 + "d" * 10
)


def peer_features(text):
    """The built-in features, written as a user of sklearn-crfsuite would."""
    tokens = list(TOKEN.finditer(text))
    words = [token[0] for token in tokens]
    w = ["<", "<", *(word.lower() for word in words), ">", ">"]
    s = ["<", "<", *(RUNS.sub(r"\1", word.translate(CLASSES)) for word in words), ">", ">"]
    g = ["", *(text[a.end() : b.start()] for a, b in zip(tokens[:1] + tokens, tokens)), "", ""]
    features = [
        {
            "bias": 1, "word": word, "w-2": w[i], "w-1": w[i + 1], "w0": w[i + 2], "w1": w[i + 3], "w2": w[i + 4],
            "b-2": f"{w[i]} {w[i + 1]}", "b-1": f"{w[i + 1]} {w[i + 2]}", "b0": f"{w[i + 2]} {w[i + 3]}",
            "b1": f"{w[i + 3]} {w[i + 4]}", "around": f"{w[i + 1]} {w[i + 3]}",
            "p1": w[i + 2][:1], "p2": w[i + 2][:2], "p3": w[i + 2][:3], "p4": w[i + 2][:4],
            "e1": w[i + 2][-1:], "e2": w[i + 2][-2:], "e3": w[i + 2][-3:], "e4": w[i + 2][-4:], "e5": w[i + 2][-5:],
            "e-1": w[i + 1][-3:], "e+1": w[i + 3][-3:], "long": word.translate(CLASSES),
            "s-2": s[i], "s-1": s[i + 1], "s0": s[i + 2], "s1": s[i + 3], "s2": s[i + 4],
            "ss-1": f"{s[i + 1]} {s[i + 2]}", "ss0": f"{s[i + 2]} {s[i + 3]}",
            "sss": f"{s[i + 1]} {s[i + 2]} {s[i + 3]}",
            "ws": f"{w[i + 1]} {s[i + 2]}", "sw": f"{s[i + 2]} {w[i + 3]}",
            "gs": f"{g[i + 1]}|{g[i + 2]}|{s[i + 2]}", "gw": f"{g[i + 1]}|{g[i + 2]}|{w[i + 2]}",
            "g-1": f"{g[i]}|{g[i + 1]}|{s[i + 1]}", "g1": f"{g[i + 2]}|{g[i + 3]}|{s[i + 3]}",
        }
        for i, word in enumerate(words)
    ]  # fmt: skip
    latest = {}
    for i, word in enumerate(words):
        if word[0].isupper():
            if (j := latest.get(w[i + 2])) is not None:
                features[i].update(pw=w[j + 1], pv=w[j + 3], ps=s[j + 1], pt=s[j + 3])
                features[j].update(nw=w[i + 1], nv=w[i + 3], ns=s[i + 1], nt=s[i + 3])
            latest[w[i + 2]] = i
    return tokens, features


def peer_model():
    X, y = [], []
    for text, gold in zip(*running_text("eng.train", "\n")):
        tokens, features = peer_features(text)
        tags = {i: f"{'B' if i == start else 'I'}-{kind}" for start, end, kind in gold for i in range(start, end)}
        X.append(features)
        y.append([tags.get(token.start(), "O") for token in tokens])
    return sklearn_crfsuite.CRF(c1=0.02, c2=0.15, max_iterations=40).fit(X, y)


def peer_spans(peer, text):
    """Without probabilities, which CRFsuite has only for single tokens."""
    tokens, features = peer_features(text)
    found = []
    for token, tag in zip(tokens, peer.predict_single(features)):
        if tag[0] == "I" and found:
            found[-1][1] = token.end()
        elif tag != "O":
            found.append([token.start(), token.end(), tag[2:]])
    return found


def speed(model, folder):
    """Each timing is of a freshly loaded model on text that it has not met, so no memo helps."""
    peer, path = peer_model(), folder / "model"
    model.save(path)

    def ours(work):
        fresh = (gmcrf.load(path).set_params(n_jobs=1) for _ in range(5))
        return min(timed(lambda crf=crf: work(crf))[0] for crf in fresh)

    documents = running_text("eng.testa", "\n")[0] + running_text("eng.testb", "\n")[0]
    sentences = "\n".join(documents).split("\n")
    count = sum(len(gmcrf.tokenize(text)) for text in documents)
    header("sklearn-crfsuite")
    seconds = ours(lambda crf: crf.spans(documents))
    row(
        f"{count:,} tokens in one call, one thread",
        seconds,
        timed(lambda: [peer_spans(peer, t) for t in documents], 3)[0],
    )
    theirs = timed(lambda: [peer_spans(peer, text) for text in sentences], 3)[0]
    row("The same, a sentence a call", ours(lambda crf: [crf.spans(text) for text in sentences]), theirs)
    print(f"\nThat is {count / seconds:,.0f} tokens a second in one call.")
    for megabytes in (1, 10):
        text = (" ".join(sentences) * 20)[: megabytes * 10**6]
        print(f"One text of {megabytes} MB takes {duration(ours(lambda crf, text=text: crf.spans(text)))}.")
    (folder / "text").write_text("\n".join(sentences * 10))
    seconds = process([*GMCRF, "tag", path, folder / "text", "--text"], 3)
    print(f"`gmcrf tag --text` on {10 * count:,} tokens takes {duration(seconds)}.")


if __name__ == "__main__":
    model = accuracy()
    calibration(model)
    with tempfile.TemporaryDirectory() as name:
        speed(model, Path(name))
