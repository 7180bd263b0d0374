"""Hypothesis strategies for the readers."""

import copy

from hypothesis import strategies as st

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def mutations(draw, document):
    """The document with one value, at any depth, replaced or removed."""
    parent = damaged = copy.deepcopy(document)
    while True:
        key = draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (isinstance(parent[key], dict | list) and parent[key] and draw(st.integers(0, 4))):
            break
        parent = parent[key]
    if draw(st.booleans()):
        parent[key] = draw(json_values)
    else:
        del parent[key]
    return damaged
