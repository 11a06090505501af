"""The neural tagger that `gmcrf train --emitter bilstm` fits."""

from dataclasses import dataclass, replace

from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.features.fields import column
from gmcrf.model.defaults import BuiltIn, spacing
from gmcrf.nn.emitters.bilstm import BiLSTM
from gmcrf.structures.cliques import Chain, Cliques, End, Nodes, Start


@dataclass(frozen=True)
class OverAllColumns(BuiltIn):
    """Stands among templates for a chain under this BiLSTM, which also reads whatever follows a token's word."""

    emitter: BiLSTM

    def suited_to(self, batch: Sequences) -> list[Cliques]:
        token = batch.first_token()
        columns = [column(c) for c in range(1, len(token))] if isinstance(token, tuple | list) else []
        columns += [spacing] * isinstance(batch, Texts)
        return [Nodes(replace(self.emitter, columns=columns)), Chain(), Start(), End()]
