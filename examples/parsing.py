"""Constituency parsing of tagged sentences: python parsing.py TRAIN.mrg TEST.mrg"""

import sys

import gmcrf
from gmcrf.tasks import parse

train, test = map(gmcrf.read_treebank, sys.argv[1:])
model = parse.estimator().fit(*train)
print(f"F1 {parse.scores(model, *test)['f1']:.4f}")

line = "it/PRP hit/VBD the/DT box/NN with/IN the/DT lid/NN ./."
sentence = [tuple(token.split("/")) for token in line.split()]
for tree, probability in model.infer(sentence).n_best(2):
    print(f"{probability:.3f}", gmcrf.bracketed(sentence, tree))
print("forced", gmcrf.bracketed(sentence, model.predict_single(sentence, allowed={(2, 7, "NP")})))
