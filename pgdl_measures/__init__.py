"""All that a measure may use. A submission's zip gets the modules that it imports."""

from pgdl_measures.data.examples import per_task
from pgdl_measures.networks.base import Unsupported, margins
from pgdl_measures.networks.opening import opened

__all__ = ["Unsupported", "margins", "opened", "per_task"]
