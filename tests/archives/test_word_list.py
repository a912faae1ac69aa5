from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.archives.extraction import SAMPLE_PAGES_A_HOST, open_crawl
from spamicity.archives.word_list import WordList, most_popular, read_word_list, save_word_list
from spamicity.archives.words import words_of
from spamicity.errors import SpamicityError
from tests.archives.warcs import response, write_warc

WORDS = WordList(("the", "café", "true"))


def test_list_is_ranked_by_count_then_spelling_without_numbers():
    counts = Counter({"b": 2, "a": 2, "c": 3, "007": 9, "x" * 51: 9})
    assert most_popular(counts).words == ("c", "a", "b")


def test_list_ends_at_a_thousand_words(tmp_path):
    words = [f"w{n:04}" for n in range(1500)]
    (path := tmp_path / "words").write_text("\n".join(words))
    assert read_word_list(path) == most_popular(Counter(words)) == WordList(tuple(words[:1000]))


def test_one_large_site_does_not_make_the_list(tmp_path):
    farm = [response(f"http://farm.example/{n}", "casino") for n in range(100)]
    others = [response(f"http://{n}.example/", "the") for n in range(SAMPLE_PAGES_A_HOST + 1)]
    with open_crawl([write_warc(tmp_path / "a.warc", farm + others)]) as crawl:
        assert crawl.popular_words().words == ("the", "casino")


@given(st.text())
def test_any_saved_list_is_read_back_the_same(tmp_path_factory, text):
    words = most_popular(Counter(words_of(f"word word {text}")))
    assert read_word_list(save_word_list(words, tmp_path_factory.getbasetemp())) == words


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffthe\r\ncafé\r\ntrue",
        "# mine\n\n The \rCAFE\u0301\n\nTRUE # why not\nthe\n",
        'Word,Count\n"the","1,200"\n"café",30\ntrue,1.5e3\n,\n',
        "1.\tthe\t90\n2.\tcafé\t80\n3.\ttrue\t70\n",
        f'"# SPAMICITY WORD LIST {WORDS.digest.upper()}";\nthe;\ncafé;\ntrue;\n',
    ],
)
def test_list_as_people_save_it_keeps_its_identity(tmp_path, text):
    (path := tmp_path / "words").write_bytes(text.encode())
    assert read_word_list(path) == WORDS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"My popular words\nthe\n", "line 1: .* more than one word"),
        (b"\n# nothing\n", "holds no words"),
        ("the\ncafé".encode("cp1252"), "UTF-8"),
        ("the".encode("utf-16-le"), "UTF-8"),
        (b"x" * 20_000, "one word a line"),
        (f"# Spamicity word list {WORDS.digest}\ncafé\nthe\ntrue".encode(), "no longer holds"),
    ],
    ids=range(6),
)
def test_doubtful_list_is_refused_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "words").write_bytes(content)
    with pytest.raises(SpamicityError, match=cause):
        read_word_list(path)
