# ruff: noqa: RUF001
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.model.whisper.token_words import split_words
from tapemill.text.words import join_texts, split_text, term


@pytest.fixture(scope="module")
def tokenizer(tiny):
    return tiny.checkpoint.tokenizer


@pytest.mark.parametrize(
    "words",
    [
        [" Well,", " \"don't", ' go,"', " he", " said."],
        [" A", " well-known", " $3.50", " (or", " 1,000)", " fee..."],
        [" ¿Qué", " tal?", " ¡Bien!"],
        [" Quoi ?", " l'été !"],
        [" l'homme", " qu’il", " rock", " 'n'", " roll", " rock'n'roll", " a-t-il"],
        [" 3.14", " 10:30,", " $5", " 50%", " 10 000 €", " 5 %", " $1,000.50", " 5–10", " -3"],
        [" Wait...", "what—", "no", " f**k", " (s)he", " ...and", " « oui »", " „so“", " da"],
        ["iPhone", "が。"],
        ["iPhone，", "Wi-Fi", "要", "$3.50，", "“猫”", "占", "50%", "和", '"A"', "吧"],
        [" 好，", "「猫」", "と"],
    ],
)
def test_punctuation_joins_the_word_that_it_belongs_to(tokenizer, words):
    found = split_words(tokenizer, tokenizer.encode("".join(words)))
    assert [word.text for word in found] == words


@pytest.mark.parametrize(
    "clusters",
    [
        "きょ|う|は|コー|ヒー|を|ちょっ|と|人々",
        "เที่ยว|ไป|กัน|น้ำ|เมือง|๑๒|ค่ะ",
        "ໄປ|ເຮົາ|ກັນ|ນ້ຳ",
        "ខ្ញុំ|ស្រ|ឡា|ញ",
        "မြန်|မာ|ကမ္ဘာ",
        "བོད་|སྐད།",
    ],
)
def test_text_without_spaces_is_cut_only_between_clusters(tokenizer, clusters):
    text = clusters.replace("|", "")
    assert split_text(text) == clusters.split("|")
    words = [word.text for word in split_words(tokenizer, tokenizer.encode(text))]
    assert len(words) > 1
    assert [part for word in words for part in split_text(word)] == clusters.split("|")


def test_punctuation_has_no_part_in_the_time_of_a_word(tokenizer):
    tokens = tokenizer.encode(' "Hello," she')
    hello, _ = split_words(tokenizer, tokens)
    assert tokenizer.decode(tokens[index] for index in hello.spoken) == "Hello"


@given(st.text("ab é,.'(-)猫鬱กิเ์ーょ្10$“\"🙂", max_size=30))
def test_words_join_back_into_the_text(tokenizer, text):
    tokens = tokenizer.encode(text + "a")
    words = split_words(tokenizer, tokens)
    assert "".join(word.text for word in words) == text + "a"
    assert [index for word in words for index in word.tokens] == list(range(len(tokens)))
    assert all(word.spoken for word in words)
    assert "".join(split_text(text)) == text


def test_half_a_character_is_dropped(tokenizer):
    tokens = tokenizer.encode(" ok") + tokenizer.encode("鬱")[:1]
    assert [word.text for word in split_words(tokenizer, tokens)] == [" ok"]


def test_terms():
    assert [term(word) for word in (" Don't,", "STRAßE.", "「猫」")] == ["dont", "strasse", "猫"]


def test_texts_join_as_their_script_does():
    assert join_texts(["One.", "Two", "猫。", "犬"]) == "One. Two 猫。犬"
