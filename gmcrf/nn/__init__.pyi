"""The public names."""

from .batches import SKIP as SKIP
from .batches import UNKNOWN as UNKNOWN
from .chain import ChainCRF as ChainCRF
from .charts import GrammarCRF as GrammarCRF
from .charts import SemiMarkovCRF as SemiMarkovCRF
from .charts import SpanCRF as SpanCRF
from .emitters.bilstm import BiLSTM as BiLSTM
from .emitters.encoder import Emitter as Emitter
from .emitters.potential import trained_modules as trained_modules
from .engines import log_partition as log_partition
from .factors import FactorCRF as FactorCRF
from .graphs import GraphCRF as GraphCRF
from .graphs import SkipChainCRF as SkipChainCRF
from .graphs import TreeCRF as TreeCRF
from .trainer import Adam as Adam
from .trainer import TorchTrainer as TorchTrainer
