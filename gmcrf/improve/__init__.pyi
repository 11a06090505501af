"""The public names."""

from .errors import find_errors as find_errors
from .findings import Finding as Finding
from .findings import Findings as Findings
from .folds import cross_validate as cross_validate
from .suspects import find_suspects as find_suspects
