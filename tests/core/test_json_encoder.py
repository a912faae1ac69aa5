import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spamicity.records.json_encoder import feature_objects
from spamicity.records.json_record import encode_record, record_around


@given(st.lists(st.text(max_size=5), min_size=1, max_size=4), st.integers(0, 4), st.data())
def test_records_written_together_equal_those_written_one_by_one(names, count, data):
    features = data.draw(arrays(np.float32, (len(names), count))).T
    objects = feature_objects(names, features)
    together = [record_around(each, "a.example", 1, None, None) for each in objects]
    assert together == [encode_record("a.example", names, row, 1) for row in features]
