"""Documents in which only one sentence tells whether a made-up name is a person's or a place's."""

import random


def documents(seed, count):
    """Each document's sentences, as (word, label) pairs."""
    rng = random.Random(seed)
    for _ in range(count):
        sentences = [[("we", "O"), ("begin", "O")]]
        for kind in rng.choices(["PER", "LOC"], k=2):
            name = "".join(rng.choices("abcdefgh", k=6)).title(), f"B-{kind}"
            sentences.append([("dear" if kind == "PER" else "near", "O"), name, ("today", "O")])
            sentences += [[("we", "O"), ("like", "O"), name, (".", "O")]] * rng.randint(1, 2)
        rng.shuffle(sentences)
        yield sentences


def write_documents(path, seed, count=60):
    lines = []
    for sentences in documents(seed, count):
        lines += ["-DOCSTART- O", ""]
        for sentence in sentences:
            lines += [*map(" ".join, sentence), ""]
    path.write_text("\n".join(lines))
    return path
