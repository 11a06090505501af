"""Function tags on constituency trees: python functions.py TRAIN.mrg TEST.mrg"""

import io
import sys

from gmcrf.tasks import functions

train, test = map(functions.read, sys.argv[1:])
model = functions.estimator().fit(*train)
print(f"F1 {functions.scores(model, *test)['f1']:.4f}")

tree = b"(S (NP (DT The) (NNS mice)) (VP (VBD slept) (PP (IN during) (NP (DT the) (NN day)))) (. .))"
X, _ = functions.read(io.BytesIO(tree))
print(*(f"{phrase['tag']}-{tags}" for phrase, tags in zip(X[0], functions.predict(model, X)[0]) if tags != "-"))
