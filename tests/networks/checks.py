import warnings

import pytest

from pgdl.studies.measuring import ModelAndData
from pgdl.submissions.catalogue import MEASURES
from pgdl_measures.networks.base import Unsupported
from tests.support import QUICK_SETTINGS

QUICK = {
    **QUICK_SETTINGS,
    "boundary_scaling": {"passes": 512},
    "jacobian": {"batches": 1},
    "pac_bayes_flatness": {"draws": 1, "examples": 64},
}
ON_IMAGES = {"augmentation", "augment_margin"}


def answers(model, data, names=MEASURES):
    """Each measure's value, and apart from those the reasons of the measures that have none."""
    pair, values, reasons = ModelAndData(model, data), {}, {}
    for name in names:
        try:
            with warnings.catch_warnings(action="ignore"):
                values[name] = pair.value(name, QUICK.get(name, {}))
        except Unsupported as reason:
            reasons[name] = str(reason)
    return values, reasons


def close_to(expected, without=()):
    return pytest.approx({name: value for name, value in expected.items() if name not in without}, rel=1e-3, abs=1e-9)


def needs_torch():
    return pytest.importorskip("torch", reason="needs PyTorch: make setup TORCH=1")
