"""Users' names, made safe as identifiers in generated C, C++ and Python."""

import keyword
import re
from collections.abc import Iterable

_C_KEYWORDS = re.compile(
    "alignas|alignof|asm|auto|bitand|bitor|bool|case|catch|char|compl|concept|const|constexpr|decltype|default|"
    "delete|do|double|enum|explicit|export|extern|false|float|friend|goto|inline|int|long|mutable|namespace|new|"
    "noexcept|nullptr|operator|private|protected|public|register|requires|restrict|short|signed|sizeof|static|"
    "struct|switch|template|this|throw|true|typedef|typeid|typename|typeof|union|unsigned|using|virtual|void|"
    "volatile|xor|NULL|int64_t|strcmp|linux|unix"
)


def identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name, flags=re.ASCII)
    if not word[:1].isalpha():
        word = f"x{word}"
    return f"{word}_" if keyword.iskeyword(word) or _C_KEYWORDS.fullmatch(word) else word


def identifiers(names: Iterable[str], *, taken: Iterable[str] = ()) -> dict[str, str]:
    """A distinct identifier for each name."""
    used, words = set(taken), {}
    for name in names:
        word = identifier(name)
        while word in used:
            word += "_"
        used.add(word)
        words[name] = word
    return words
