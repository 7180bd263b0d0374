import sys

from pgdl.cli import main

sys.exit(main())
