"""Part-of-speech tagging with the built-in features: python pos.py TRAIN.conllu TEST.conllu"""

import sys

import gmcrf

train, test = sys.argv[1:]
model = gmcrf.tagger().fit(*gmcrf.read(train))  # reads FORM, and predicts UPOS
print(f"accuracy {model.evaluate(*gmcrf.read(test))['accuracy']:.4f}")

words = ["Time", "flies", "like", "an", "arrow", "."]
for tags, probability in model.infer(words).n_best(3):
    print(f"{probability:.3f}", *(f"{word}/{tag}" for word, tag in zip(words, tags)))
