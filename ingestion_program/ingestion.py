"""Usage: python ingestion.py INPUT OUTPUT INGESTION_DIR SUBMISSION_DIR"""

import sys

from pgdl_ingestion.cli import main

if __name__ == "__main__":
    sys.exit(main())
