"""The public names."""

from .calibration.temperature import Reliability as Reliability
from .calibration.temperature import calibrate as calibrate
from .calibration.temperature import reliability as reliability
from .calibration.threshold import Threshold as Threshold
from .calibration.threshold import choose_threshold as choose_threshold
from .folds import cross_validate as cross_validate
from .mistakes.errors import find_errors as find_errors
from .mistakes.findings import Finding as Finding
from .mistakes.findings import Findings as Findings
from .mistakes.suspects import find_suspects as find_suspects
from .selection.choice import select as select
from .selection.pools import select_file as select_file
