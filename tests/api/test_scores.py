import numpy as np
import pytest

import pgdl as api
from tests.support import TINY_IDS, TINY_VALUES, write


def test_score_takes_either_spelling_of_ids(data):
    assert api.score({number: np.float32(number) for number in TINY_IDS}, data=data) == 1
    assert api.score(TINY_VALUES, "tiny", data) == 1
    with pytest.raises(ValueError, match="no prediction for model_1,"):
        api.score({0: 1.0}, data=data)


def test_compare_returns_a_data_frame(data, tmp_path):
    write(tmp_path / "theirs/tiny.predict", dict.fromkeys(TINY_VALUES, 0))
    frame = api.compare({"=mine": {"tiny": TINY_VALUES}, "flat": "theirs"}, data, baseline="flat").set_index(
        "submission"
    )
    assert frame.score.to_dict() == {"=mine": 1, "flat": 0} and frame.seconds.isna().all()
    assert frame.verdict["=mine"] == "better"
