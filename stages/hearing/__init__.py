"""What was heard in a window: its timed words, less the invented ones, and what got none.

Between `align` and `export`, this decides which stretches go through the stages a second time.
"""

from tapemill.stages.hearing.passes import Heard, hear, second_windows
from tapemill.stages.hearing.words import Said

__all__ = ["Heard", "Said", "hear", "second_windows"]
