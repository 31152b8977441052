"""Takes accents off letters, except where a language counts the result as another letter."""

import functools
import unicodedata

# Letters of an alphabet in their own right. Swedish får is not far, and Spanish año is not ano.
# Turkish dotless i is not among them, as case folding has already mixed it up with i.
_OWN_LETTERS = {
    **dict.fromkeys(["az", "tr"], "çğöşü"),
    **dict.fromkeys(["bs", "hr", "sr"], "čćđšž"),
    **dict.fromkeys(["da", "nn", "no"], "æøå"),
    **dict.fromkeys(["es", "eu", "gl", "tl"], "ñ"),
    **dict.fromkeys(["fi", "sv"], "åäö"),
    **dict.fromkeys(["lt", "sl"], "čšž"),
    "cs": "čřšž",
    "et": "šžõäöü",
    "fo": "áðíóúýæø",
    "hu": "öőüű",
    "is": "áðéíóúýþæö",
    "lv": "čģķļņšž",
    "mt": "ċġħż",
    "pl": "ąćęłńóśźż",
    "ro": "ăâîșț",
    "sk": "äčôřšž",
    "sq": "çë",
    "tk": "çäžňöşüý",
    "vi": "àáâãèéêìíòóôõùúýăđĩũơư" + "".join(map(chr, range(0x1EA1, 0x1EFA, 2))),
    "yo": "ẹọṣ",
}
# Only these scripts lose marks. In the others, as in Devanagari, Thai and kana, a mark is a sound.
_LATIN_AND_GREEK = (range(0xC0, 0x250), range(0x370, 0x400), range(0x1E00, 0x2000))
_MARKS = (range(0x300, 0x370), range(0x591, 0x5C8), range(0x64B, 0x660), (0x670,))
# Letters that Unicode does not decompose, and the variants that people type for one another.
_PLAIN = {
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
    "\u02bc": "",
    "\u0640": "",
    **dict(zip("øłđðħ\u0131", "olddhi", strict=True)),
    **dict(zip("\u0451\u0450\u045d", "\u0435\u0435\u0438", strict=True)),  # Cyrillic yo, ie and i
    **dict.fromkeys("\u0622\u0623\u0625\u0671", "\u0627"),  # Arabic alef
    **dict(zip("\u0649\u06cc\u06a9\u0629", "\u064a\u064a\u0643\u0647", strict=True)),  # yeh to heh
}


def own_letters(language: str | None) -> str:
    return _OWN_LETTERS.get(language or "", "")


def without_accents(text: str, kept: str = "") -> str:
    """Takes case-folded text in a composed form. The letters in `kept` stay as they are."""
    return text if text.isascii() else text.translate(_table(kept))


@functools.cache
def _table(kept: str) -> dict[int, str]:
    marks = {code: "" for codes in _MARKS for code in codes if unicodedata.combining(chr(code))}
    plain = marks | {ord(letter): text for letter, text in _PLAIN.items()}
    bases = {
        code: unicodedata.normalize("NFD", chr(code)).translate(plain)
        for codes in _LATIN_AND_GREEK
        for code in codes
    }
    return {code: text for code, text in (bases | plain).items() if chr(code) not in kept}
