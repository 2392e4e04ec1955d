"""`python -m paec` is the `paec` command."""

import sys

from paec.cli import main

sys.exit(main())
