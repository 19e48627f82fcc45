import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostplane import documents, durations
from hostplane.errors import InputError

CLEAN = 'a:\n  b: "1.30"\n  c: [1, true]\n  day: 2027-01-02\n  text: |\n    é\n    two\n'
VALUE = {"a": {"b": "1.30", "c": [1, True], "day": "2027-01-02", "text": "é\ntwo\n"}}


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        f"# a comment\n---\n---\n{CLEAN}---\n# nothing\n".encode(),
        json.dumps(VALUE).encode(),
        json.dumps(VALUE, indent="\t").encode("utf-8-sig"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    assert documents.load_all(saved, "file") == [VALUE]


def bomb():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    return "\n".join(lines + [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]).encode()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a: 1\nb: 2\na: 3", "line 3: the key 'a' is repeated"),
        (b"a:\n\tb: 1", "line 2"),
        (b"- a list", "keys and values"),
        ("a: é and more".encode("cp1252"), "not UTF-8"),
        (b"a: " + b"[" * 200_000, "nest"),
        (b"a: " + b"[" * 150 + b"]" * 150, "nested over 100"),
        (b"a: &a [*a]", "over 1,000,000 values"),
        (bomb(), "over 1,000,000 values"),
        (b"#" * (documents.MAX_BYTES + 1), "larger than 16 MiB"),
        (b"a: !!python/object/apply:os.getpid []", "constructor"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(InputError, match=cause):
        documents.load_all(data, "file")


def test_an_error_quotes_no_value():
    with pytest.raises(InputError) as error:
        documents.load_all(b'password: "hunter2\nnext: [', "file")
    assert "hunter2" not in str(error.value)


@given(st.binary() | st.text("ab:-[]{}&*!|>'\"\n\t #?,<=1.").map(str.encode))
def test_any_bytes_give_documents_or_an_input_error(data):
    try:
        assert all(isinstance(each, dict) for each in documents.load_all(data, "file"))
    except InputError as error:
        assert str(error).startswith("file")  # noqa: PT017


@given(st.dictionaries(st.text(), st.text()))
def test_text_stays_text(values):
    assert documents.load_one(documents.dump(values).encode(), "file") == values


@given(st.integers(0, 9999), st.integers(0, 59), st.integers(0, 999))
def test_a_duration_is_the_sum_of_its_parts(hours, minutes, milliseconds):
    assert durations.parse(f"{hours}h{minutes}m{milliseconds}ms") == pytest.approx(
        hours * 3600 + minutes * 60 + milliseconds / 1000
    )


@given(st.text("0123456789.hmsnu+- d\n", max_size=12))
def test_any_text_is_a_duration_or_an_input_error(text):
    try:
        assert abs(durations.parse(text)) < 2**63
    except InputError as error:
        assert repr(text) in str(error)  # noqa: PT017
