from gmcrf._kernels.arrays import Doubles, Int64s
from gmcrf._kernels.choices import Chooser
from gmcrf._kernels.tables import Table

# `grammar` is a gmcrf.structures.constituency.grammar.Productions.
def marginals(
    spans: Table, rules: Table, words: Int64s, grammar: object, weights: Doubles | None, overwrite: bool, log_z: Doubles
) -> None: ...
def walk(spans: Table, rules: Table, words: Int64s, grammar: object, chooser: Chooser) -> Doubles: ...
