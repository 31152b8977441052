"""`python -m tapemill`"""

from tapemill.cli import main

main()
