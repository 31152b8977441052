"""What was heard in a window: its timed words, less the invented ones, and what got none.

Between `align` and `export`, this decides which stretches go through the stages a second time.
"""

from tapemill.stages.postprocess.stage import Heard, hear, second_windows
from tapemill.stages.postprocess.words import AlignedWord

__all__ = ["AlignedWord", "Heard", "hear", "second_windows"]
