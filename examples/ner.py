"""Named entities, with a gazetteer and perhaps word vectors: python ner.py TRAIN TEST [VECTORS]"""

import sys

import gmcrf
from gmcrf.templates import Nodes, gazetteer

train, test, *vectors = sys.argv[1:]
X, y = gmcrf.read(train, inputs=0)  # the words alone, so that the model can tag any list of words

places = gazetteer(["New York", "Hong Kong", "South Africa", "Sri Lanka", "Buenos Aires", "Lisbon"], "places")
model = gmcrf.tagger(vectors=vectors[0] if vectors else None)
model.templates.append(Nodes(places.window(-1, 1)))
model.fit(X, y)
print(f"F1 {model.evaluate(*gmcrf.read(test, like=X))['f1']:.4f}")

words = ["The", "Red", "Cross", "flew", "from", "Oslo", "to", "Sri", "Lanka", "."]
posterior = model.infer(words)
labels = posterior.best()
print(*(f"{word}/{label}" for word, label in zip(words, labels)))
print(f"the labels of 'Sri Lanka' have probability {posterior.span_probability(7, labels[7:9]):.3f}")
