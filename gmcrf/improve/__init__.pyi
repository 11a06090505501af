"""The public names."""

from .calibration import Reliability as Reliability
from .calibration import Threshold as Threshold
from .calibration import calibrate as calibrate
from .calibration import choose_threshold as choose_threshold
from .calibration import reliability as reliability
from .errors import find_errors as find_errors
from .findings import Finding as Finding
from .findings import Findings as Findings
from .folds import cross_validate as cross_validate
from .pools import select_file as select_file
from .selection import select as select
from .suspects import find_suspects as find_suspects
