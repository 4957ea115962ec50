"""An array ring buffer with n-step returns and hindsight relabelling."""

from ding_ext.replay.hindsight import Hindsight, HindsightSettings
from ding_ext.replay.ring import Ring, check_memory
from ding_ext.replay.transitions import Batch, Replay

__all__ = ["Batch", "Hindsight", "HindsightSettings", "Replay", "Ring", "check_memory"]
