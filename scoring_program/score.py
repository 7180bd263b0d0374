"""Usage: python score.py REFERENCE PREDICTIONS OUTPUT, or python score.py INPUT OUTPUT with INPUT/ref and INPUT/res"""

import sys

from pgdl_scoring.cli import main

if __name__ == "__main__":
    sys.exit(main())
