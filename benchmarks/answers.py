"""Learning from yes-or-no answers: CoNLL-2003 sentences, with one random span of each accepted."""

import random
import warnings
from unittest.mock import patch

from entities import running_text

import gmcrf
from gmcrf.io.annotations import answers


def main():
    warnings.simplefilter("ignore", gmcrf.ConvergenceWarning)
    rng, (texts, gold) = random.Random(0), running_text("eng.train")
    chosen = [i for i in rng.sample(range(len(texts)), 1500) if gold[i]]
    texts, gold = [texts[i] for i in chosen], [gold[i] for i in chosen]
    accepted = [gmcrf.PartialSpans([rng.choice(spans)]) for spans in gold]
    test_texts, test_gold = (part[:1200] for part in running_text("eng.testa"))

    def row(name, y):
        cells = []
        for case in (str, str.lower):
            model = gmcrf.tagger(n_jobs=1, max_iter=60).fit(list(map(case, texts)), y)
            cells.append(f"{100 * model.evaluate(list(map(case, test_texts)), test_gold)['f1']:.1f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("| What is not answered is | F1 | F1 on text in lower case |\n|---|--:|--:|")
    row("Outside", list(map(list, accepted)))
    with patch.multiple(answers, SELDOM=0, SAMPLED=0):
        row("Wholly unknown", accepted)
    row("Read as above", accepted)
    row("Fully annotated, for comparison", gold)


if __name__ == "__main__":
    main()
