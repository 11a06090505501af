"""A semi-Markov CRF, which scores each span as a whole: python segments.py TRAIN TEST"""

import sys

import gmcrf
from gmcrf.templates import BuiltIn, Segments, span_in, span_length, span_text, word

train, test = sys.argv[1:]
X, y = gmcrf.read(train)

places = span_in(["New York", "Hong Kong", "South Africa", "Sri Lanka", "Buenos Aires", "Lisbon"], "places")
whole = Segments(span_length(), span_text(word.shape()), word.of(0)[-1] & word[1], places)
model = gmcrf.CRF([BuiltIn(), whole], c1=0.02, c2=0.15, tol=1e-3).fit(X, y)
print(f"F1 {model.evaluate(*gmcrf.read(test, like=X))['f1']:.4f}")

for weight in sorted((w for w in model.weights() if w.template == "segments"), key=lambda w: -w.value)[:5]:
    print(f"{weight.value:+.2f}  {weight.labels[0]:<5} {weight.feature}")
