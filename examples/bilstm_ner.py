"""Named entities with a BiLSTM-CRF over words and characters: python bilstm_ner.py TRAIN DEV TEST [VECTORS]"""

import sys

import gmcrf
from gmcrf.nn import BiLSTM
from gmcrf.templates import Chain, Nodes

train, dev, test, *vectors = sys.argv[1:]
X, y = gmcrf.read(train, inputs=0)

emitter = BiLSTM(vectors=vectors[0] if vectors else None)
model = gmcrf.CRF([Nodes(emitter), Chain()], scheme="auto", boundaries=True, patience=8, verbose=True)
model.fit(X, y, *gmcrf.read(dev, like=X))
print(f"F1 {model.evaluate(*gmcrf.read(test, like=X))['f1']:.4f}")

for span in model.spans("The Red Cross flew from Oslo to Sri Lanka."):
    print(f"{span.probability:.3f}  {span.label}  {span.text}")
