"""CRF++'s chunking features as dicts. As a program, runs sklearn-crfsuite: MODEL DATA [ITERATIONS].

With ITERATIONS it trains, and otherwise it tags.
"""

import sys


def sentences(path):
    with open(path, encoding="utf-8") as file:
        return [[line.split() for line in block.splitlines()] for block in file.read().split("\n\n") if block.strip()]


def features(rows):
    w = ["_B-2", "_B-1", *(row[0] for row in rows), "_B+1", "_B+2"]
    p = ["_B-2", "_B-1", *(row[1] for row in rows), "_B+1", "_B+2"]
    return [
        {
            "U00": w[i - 2], "U01": w[i - 1], "U02": w[i], "U03": w[i + 1], "U04": w[i + 2],
            "U05": f"{w[i - 1]}/{w[i]}", "U06": f"{w[i]}/{w[i + 1]}",
            "U10": p[i - 2], "U11": p[i - 1], "U12": p[i], "U13": p[i + 1], "U14": p[i + 2],
            "U15": f"{p[i - 2]}/{p[i - 1]}", "U16": f"{p[i - 1]}/{p[i]}",
            "U17": f"{p[i]}/{p[i + 1]}", "U18": f"{p[i + 1]}/{p[i + 2]}",
            "U20": f"{p[i - 2]}/{p[i - 1]}/{p[i]}", "U21": f"{p[i - 1]}/{p[i]}/{p[i + 1]}",
            "U22": f"{p[i]}/{p[i + 1]}/{p[i + 2]}",
        }
        for i in range(2, len(rows) + 2)
    ]  # fmt: skip


if __name__ == "__main__":
    from sklearn_crfsuite import CRF

    model, corpus = CRF(model_filename=sys.argv[1]), sentences(sys.argv[2])
    if sys.argv[3:]:
        model.set_params(max_iterations=int(sys.argv[3]))
        model.fit(map(features, corpus), ([row[-1] for row in rows] for rows in corpus))
        sys.exit()
    for rows in corpus:
        labels = model.predict_single(features(rows))
        print("".join(f"{' '.join(row)} {label}\n" for row, label in zip(rows, labels)))
