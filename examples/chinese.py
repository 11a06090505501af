"""Chinese entities or words, from one character and its BMES tag a line: python chinese.py TRAIN DEV TEST"""

import sys

import gmcrf
from gmcrf.nn import BiLSTM
from gmcrf.templates import Chain, Nodes, column

train, dev, test = sys.argv[1:]
X, y = gmcrf.read(train)

# A token is one character, so there is nothing to spell. Its pairs with its neighbours stand in for words.
character = column(0)
emitter = BiLSTM(characters=0, columns=character.window(-1, 1, n=2), column_embedding=50, hidden=128)
model = gmcrf.CRF([Nodes(emitter), Chain()], scheme="auto", boundaries=True, max_iter=20, patience=8, verbose=True)
model.fit(X, y, *gmcrf.read(dev, like=X))
print(f"F1 {model.evaluate(*gmcrf.read(test, like=X))['f1']:.4f}")

text = "王明，中国国籍，毕业于北京大学，现任公司董事长。"
print(*(f"{one}/{label}" for one, label in zip(text, model.predict_single(list(text)))))
