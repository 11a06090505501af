"""The public names."""

from .batches import SKIP as SKIP
from .batches import UNKNOWN as UNKNOWN
from .distribution import Distribution as Distribution
from .emitters.bilstm import BiLSTM as BiLSTM
from .emitters.encoder import Emitter as Emitter
from .emitters.potential import trained_modules as trained_modules
from .layers.chain import ChainCRF as ChainCRF
from .layers.charts import GrammarCRF as GrammarCRF
from .layers.charts import SemiMarkovCRF as SemiMarkovCRF
from .layers.charts import SpanCRF as SpanCRF
from .layers.custom import StructuredCRF as StructuredCRF
from .layers.dense import DenseCRF as DenseCRF
from .layers.factors import FactorCRF as FactorCRF
from .layers.factors import log_partition as log_partition
from .layers.graphs import GraphCRF as GraphCRF
from .layers.graphs import SkipChainCRF as SkipChainCRF
from .layers.graphs import TreeCRF as TreeCRF
from .pretrained.fine_tuned import FineTunedEncoder as FineTunedEncoder
from .pretrained.frozen import FrozenEncoder as FrozenEncoder
from .trainer import Adam as Adam
from .trainer import FineTuning as FineTuning
from .trainer import TorchTrainer as TorchTrainer
