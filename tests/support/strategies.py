from hypothesis import strategies as st

from reactiform import Secret

scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.decimals(allow_nan=False, allow_infinity=False),
    st.text(max_size=4),
    st.binary(max_size=4),
)
keys = st.sampled_from("ab")


def nested(parts):
    return st.lists(parts, max_size=3) | st.dictionaries(keys, parts)


def sometimes_secret(parts):
    return parts | parts.filter(lambda part: part is not None).map(Secret)


plain_values = st.recursive(scalars, nested, max_leaves=8)
# Few keys and few scalars, so that two of these often overlap.
small_values = st.recursive(st.sampled_from([0, 1, True, "x"]), nested, max_leaves=6)
marked_values = st.recursive(
    sometimes_secret(st.sampled_from([0, 1, True, "x"])), lambda parts: sometimes_secret(nested(parts)), max_leaves=6
)
