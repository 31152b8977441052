"""Whisper's languages, in the order of their tokens."""

import difflib
from collections.abc import Iterable

# Cantonese, the last, is known only to models with the vocabulary of large-v3.
_TABLE = """
en:english zh:chinese de:german es:spanish ru:russian ko:korean fr:french ja:japanese
pt:portuguese tr:turkish pl:polish ca:catalan nl:dutch ar:arabic sv:swedish it:italian
id:indonesian hi:hindi fi:finnish vi:vietnamese he:hebrew uk:ukrainian el:greek ms:malay cs:czech
ro:romanian da:danish hu:hungarian ta:tamil no:norwegian th:thai ur:urdu hr:croatian bg:bulgarian
lt:lithuanian la:latin mi:maori ml:malayalam cy:welsh sk:slovak te:telugu fa:persian lv:latvian
bn:bengali sr:serbian az:azerbaijani sl:slovenian kn:kannada et:estonian mk:macedonian br:breton
eu:basque is:icelandic hy:armenian ne:nepali mn:mongolian bs:bosnian kk:kazakh sq:albanian
sw:swahili gl:galician mr:marathi pa:punjabi si:sinhala km:khmer sn:shona yo:yoruba so:somali
af:afrikaans oc:occitan ka:georgian be:belarusian tg:tajik sd:sindhi gu:gujarati am:amharic
yi:yiddish lo:lao uz:uzbek fo:faroese ht:haitian ps:pashto tk:turkmen nn:nynorsk mt:maltese
sa:sanskrit lb:luxembourgish my:burmese bo:tibetan tl:tagalog mg:malagasy as:assamese tt:tatar
haw:hawaiian ln:lingala ha:hausa ba:bashkir jw:javanese su:sundanese yue:cantonese
"""
_NAMES = dict(entry.split(":") for entry in _TABLE.split())
CODES = tuple(_NAMES)

_ALIASES = {
    "ca": ["valencian"],
    "es": ["castilian"],
    "ht": ["haitian creole"],
    "jw": ["jv"],
    "lb": ["letzeburgesch"],
    "my": ["myanmar"],
    "nl": ["flemish"],
    "no": ["nb"],
    "pa": ["panjabi"],
    "ps": ["pushto"],
    "ro": ["moldavian", "moldovan"],
    "si": ["sinhalese"],
    "tl": ["fil", "filipino"],
    "zh": ["mandarin"],
}
_SPELLINGS = {
    spelling: code
    for code, name in _NAMES.items()
    for spelling in (code, name, *_ALIASES.get(code, ()))
}

# Whisper was trained on up to 224 tokens of text, and tends to loop beyond them. For the same text,
# the first of these groups needs 3 to 5 times the tokens of English, and the second 6 to 14 times.
_WINDOW_SECONDS = {
    **dict.fromkeys(["el", "hi", "mn", "mr", "ne", "ps", "sa", "sd", "ta", "th", "ur", "yi"], 15),
    **dict.fromkeys(
        ["am", "as", "bn", "bo", "gu", "hy", "ka", "km", "kn", "lo", "ml", "my", "pa", "si", "te"],
        10,
    ),
}

_CONFUSABLE = [
    set(group.split())
    for group in ("hi ur", "id ms jw su", "nn no", "bs hr sr", "yue zh", "es gl", "gl pt", "de lb")
]


def language_name(code: str) -> str:
    return _NAMES.get(code, code).title()


def language_code(text: str) -> str:
    """Returns Whisper's code for a code, name or locale, such as `German`, `de-AT` or `deu`.

    Case is ignored. For an unknown language, the ValueError suggests the nearest one.
    """
    word = text.strip().lower().replace("_", "-").partition("-")[0]
    if word in _SPELLINGS:
        return _SPELLINGS[word]
    if len(word) == 3 and word.isascii() and word.isalpha():  # ISO 639-2, as in media files
        from langcodes import standardize_tag

        if (short := standardize_tag(word, macro=True).partition("-")[0]) in _SPELLINGS:
            return _SPELLINGS[short]
    code = _SPELLINGS[difflib.get_close_matches(word, _SPELLINGS, 1, 0)[0]]
    raise ValueError(
        f"{text!r} is not a language that Whisper knows; the nearest is {code} ({_NAMES[code]})"
    )


def window_seconds(codes: Iterable[str]) -> float:
    """Returns the length of the longest window that suits all these languages."""
    return min([_WINDOW_SECONDS.get(code, 30) for code in codes], default=30)


def are_confusable(first: str, second: str) -> bool:
    """Says whether two languages are the same, or so alike that Whisper wavers between them."""
    return first == second or any({first, second} <= group for group in _CONFUSABLE)
