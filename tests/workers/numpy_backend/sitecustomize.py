"""Python runs this at its start, if it is on the path. It gives a worker the back end next to it, for TensorFlow's."""

import importlib.util
import os
import sys

sys.executable = os.environ["PGDL_TEST_PYTHON"]  # so that the processes which this one starts do the same


class InPlaceOfTensorFlow:
    def find_spec(self, name, path=None, target=None):
        if name in ("pgdl_ingestion.worker.tensorflow_backend", "pgdl_ingestion.worker.kit_api"):
            return importlib.util.spec_from_file_location(name, os.path.join(os.path.dirname(__file__), "dense.py"))


sys.meta_path.insert(0, InPlaceOfTensorFlow())
