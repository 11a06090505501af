"""The public names."""

from .calibration import Reliability as Reliability
from .calibration import Threshold as Threshold
from .calibration import calibrate as calibrate
from .calibration import choose_threshold as choose_threshold
from .calibration import reliability as reliability
from .pools import select_file as select_file
from .selection import select as select
