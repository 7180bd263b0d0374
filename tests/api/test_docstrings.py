"""Every public function documents its parameters, and its example runs."""

import doctest
import inspect
import re
import shutil

import pytest

import pgdl
from tests.support import with_warm_workers


@with_warm_workers
@pytest.mark.parametrize("name", pgdl.api.__all__)
def test_the_docstring(name, tiny_original):
    for part in ("input_data", "reference_data"):  # the examples hold for this too, and it is far quicker than the demo
        shutil.copytree(tiny_original / part / "tiny", f"public_data/{part}/fashion_demo")
    function = getattr(pgdl, name)
    text = inspect.getdoc(function)
    section = text.partition("Parameters\n----------\n")[2].partition("\n\n")[0]
    documented = [word for line in re.findall(r"(?m)^\S[^:\n]*", section) for word in re.findall(r"\w+", line)]
    assert documented == list(inspect.signature(function).parameters)
    assert inspect.isclass(function) or "Returns\n-------" in text

    example = doctest.DocTestParser().get_doctest(text, {"pgdl": pgdl}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted and not failed
