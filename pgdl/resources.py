"""Where things lie: the files that ship with pgdl, and the folders that it keeps for the user."""

import os
from pathlib import Path

import platformdirs

import pgdl_ingestion
import pgdl_measures
import pgdl_scoring

_PACKAGE = Path(__file__).parent

# A wheel carries the top-level folders' loose files under shipped/; a checkout has them in place.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent
TEMPLATES = _PACKAGE / "templates"
SAMPLE_SUBMISSION = SHIPPED / "sample_code_submission"
MEASURES_PACKAGE = Path(pgdl_measures.__file__).parent
PROGRAM_PACKAGES = {
    "ingestion_program": Path(pgdl_ingestion.__file__).parent,
    "scoring_program": Path(pgdl_scoring.__file__).parent,
}

DEMO_TASK = "fashion_demo"
DEMO_DATA = SHIPPED / "public_data"
LOCAL_DATA = Path("public_data")


def default_data() -> Path:
    """public_data/ in the working directory if it has tasks, else the one that came with pgdl."""
    return LOCAL_DATA if (LOCAL_DATA / "input_data").is_dir() else DEMO_DATA


def cache_folder() -> Path:
    """What can be computed again."""
    return Path(os.environ.get("PGDL_CACHE_DIR") or platformdirs.user_cache_dir("pgdl"))


def state_folder() -> Path:
    """What cannot: the record of attempts, the tasks set aside, and the uploads."""
    return Path(os.environ.get("PGDL_STATE_DIR") or platformdirs.user_data_dir("pgdl"))
