"""Sorts instructions into kinds, for SASS, PTX, x86-64 and Arm. In each table, the first pattern that matches wins."""

import re
from functools import lru_cache

MATRIX, BRANCH, OTHER = "matrix", "branches", "integer and other"
VECTOR_ARITHMETIC, SCALAR_ARITHMETIC = "vector arithmetic", "scalar floating point"
VECTOR_ACCESS, SCALAR_ACCESS = "vector loads and stores", "scalar loads and stores"
GATHER, STACK, SHUFFLE = "gathers and scatters", "stack loads and stores", "shuffles"
ASYNC_COPY = "asynchronous copies"

_SASS = {
    MATRIX: r"\w*MMA",
    ASYNC_COPY: r"LDGSTS|UTMALDG|UBLKCP",
    "global loads": r"LDG\b|LD\b|TEX|TLD|SULD",
    "global stores": r"STG|ST\b|UTMASTG|SUST",
    "local memory": r"LDS|STS",
    STACK: r"LDL|STL",
    "atomics": r"ATOM|REDG?\b",
    "special functions": r"MUFU",
    "floating point": r"F(ADD|MUL|FMA|MNMX|SET|SEL|CHK|RND|2)|H\w+2|D(ADD|MUL|FMA|SETP)|I2F",
    "barriers": r"BAR|MEMBAR|SYNCS|WARPGROUP",
    SHUFFLE: r"SHFL|REDUX|VOTE",
    BRANCH: r"BRA|BRX|JMP|CALL|RET|EXIT",
}
_PTX = {
    MATRIX: r"(w|wg)?mma",
    "local memory": r"(ld|st)\S*\.shared|(ld|st)matrix",
    STACK: r"(ld|st)\S*\.local",
    ASYNC_COPY: r"cp\.async\S*\.global",
    "global loads": r"ldu?\.(?!param|const)|tex|suld",
    "global stores": r"st\.(?!param)|sust",
    "atomics": r"atom|red\.",
    "special functions": r"(sin|cos|ex2|lg2|rcp|r?sqrt|tanh)\.",
    "floating point": r"(?!mov|ld)\S*\.b?f(16|32|64)",
    "barriers": r"m?bar|membar|fence",
    SHUFFLE: r"shfl|redux|vote",
    BRANCH: r"bra|brx|call|ret|exit",
}
_X86 = {
    MATRIX: r"tdp|tile",
    GATHER: r"\w*(gather|scatter)",
    BRANCH: r"j|call|ret",
    STACK: r"push|pop\w? |v?mov.*\(%rsp",
    SCALAR_ACCESS: r"(v?mov(s[sdh]|[dqw])|mov[blwqsz]*|v?p?(insr|extr)[bwdq]|v?(insert|extract)ps|v?mov[hl]p[sd]) .*\(",
    VECTOR_ACCESS: r"v?p?(mask)?(mov|broadcast).*\(",
    SHUFFLE: r"v?p?(shuf|perm|unpck|blend|insert|extr|insr|broadcast|align|compress|expand|mov[hl][hl]|mov\w*dup)",
    OTHER: r"v?p?(mov|xor|zero)",
    SCALAR_ARITHMETIC: r"(?!v?p)\w+(s[sdh]|2si|si2s[sd])[lq]? .*%xmm",
    VECTOR_ARITHMETIC: r".*%[xyz]mm",
}
_ARM = {
    MATRIX: r"\w*(mmla|mopa)",
    GATHER: r"(ld|st)\w+ .*\[.*z\d+\.",
    BRANCH: r"(b|bl|blr|br|b\.?(eq|ne|[gl][te]|hi|hs|l[os]|c[sc]|mi|pl|any|none|first)|[ct]bn?z) |ret",
    STACK: r"(ld|st)\w+ .*\[sp",
    VECTOR_ACCESS: r"(ld|st)\w+ +({? *[vz]\d+(?!.*}\[)|q\d)",
    SCALAR_ACCESS: r"ld|st",
    SHUFFLE: r"(zip|uzp|trn|ext|tbl|dup|ins|rev)\w* +[vz]",
    OTHER: r"f?mov",
    VECTOR_ARITHMETIC: r"(?!fadda).*\b[vz]\d+\.",  # fadda adds one lane at a time
    SCALAR_ARITHMETIC: r"f|[su]cvtf",
}
_TABLES = {"SASS": _SASS, "PTX": _PTX, "x86-64": _X86, "Arm": _ARM}
_PREDICATE = re.compile(r"^@\S+ ")


@lru_cache(1 << 14)
def kind_of(instruction: str, architecture: str) -> str:
    instruction = _PREDICATE.sub("", instruction)
    return next((kind for kind, pattern in _TABLES[architecture].items() if re.match(pattern, instruction)), OTHER)


def kinds(architecture: str) -> list[str]:
    """The kinds of one architecture, in the order in which to show them."""
    return [*(kind for kind in _TABLES[architecture] if kind != OTHER), OTHER]
