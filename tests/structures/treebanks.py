"""Small made-up treebanks. A phrase with "with" belongs to the verb, and one with "of" to the noun."""

import numpy as np

from gmcrf.io.brackets.bracket_file import parse
from gmcrf.io.brackets.constituents import to_treebank


def treebank(seed, count):
    random = np.random.default_rng(seed)

    def noun():
        if random.random() < 0.2:
            return "(NP (PRP it))"
        adjectives = "".join(f"(JJ {random.choice(['old', 'red'])}) " for _ in range(random.integers(3)))
        return f"(NP (DT the) {adjectives}(NN {random.choice(['cat', 'lid', 'box', 'café'])}))"

    def verb():
        word = f"(VBD {random.choice(['saw', 'hit'])})"
        choices = [
            f"(VP {word})",
            f"(VP {word} {noun()})",
            f"(VP {word} {noun()} (PP (IN with) {noun()}))",
            f"(VP {word} (NP {noun()} (PP (IN of) {noun()})))",
        ]
        return choices[random.integers(4)]

    lines = (f"(S {noun()} {verb()} (. .))" if random.random() < 0.8 else f"(S {verb()})" for _ in range(count))
    return "".join(f"(TOP {line})\n" for line in lines)


def examples(seed, count):
    return to_treebank(parse(treebank(seed, count)))
