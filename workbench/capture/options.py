"""An application's build options, as flags that are safe to give a driver."""

import re
import shlex

from workbench.kernel.flags import FOLDER_OPTIONS

_TAKES_A_WORD = ("-D", "-U", "-include", *FOLDER_OPTIONS)
# Others could make the driver's compiler load a plug-in or write a file, and a capture may come from anywhere.
_SAFE = re.compile(
    r"-D[A-Za-z_][^\n\r\0]*|-U\w+|-w|-Werror|-g|-O[0-3s]|-(cl|qcom)-(?!.*(dump|file|path))[\w-]+(=[\w.+,-]+)?", re.ASCII
)
_VENDORS_OWN = {"-cl-nv-": "nvidia", "-cl-intel-": "intel", "-qcom-": "qualcomm"}


def option_words(options: str) -> list[str]:
    """Splits options as a driver does, and joins each `-D NAME` or `-I FOLDER` into one word."""
    lexer = shlex.shlex(options, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.quotes = True, "", '"'  # -DSIGN='+' is a character
    try:
        words = iter(list(lexer))
    except ValueError:
        words = iter(options.split())
    return [word + next(words, "") if word in _TAKES_A_WORD else word for word in words]


def is_safe(flag: str) -> bool:
    # Flags are split again at what looks like another option.
    return bool(_SAFE.fullmatch(flag)) and not re.search(r"\s-(?:[DU]|cl-|w\b|Werror)", flag)


def suits(flag: str, vendor: str) -> bool:
    """Whether a device of this vendor can know the flag."""
    return all(name in vendor.lower() for prefix, name in _VENDORS_OWN.items() if flag.startswith(prefix))
