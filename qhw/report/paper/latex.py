"""Text and tables as LaTeX. Whatever the text holds, it is printed and never run."""

import unicodedata

from qhw.report.tables import Table

_COMMANDS = {
    **{mark: f"\\{mark}" for mark in "&%$#{}"},
    "_": r"\_\allowbreak{}",
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a line break these two would be read as its options
    "*": "{*}",
    "−": "$-$",
    "…": r"\dots{}",
    "′": "$'$",
    "–": "--",
    "—": "---",
    "’": "'",
}
_LATIN = frozenset(map(chr, range(0x20, 0x180))) - set("ĦħĸĿŀŉŦŧſ")
LINE_CHARACTERS = 124
MAX_UNBROKEN_ROWS = 20


def _character(letter: str) -> str:
    if letter in _COMMANDS:
        return _COMMANDS[letter]
    if letter.isspace() or unicodedata.category(letter).startswith("C"):
        return " "
    return letter if letter in _LATIN else rf"\qhwchar{{{ord(letter):04X}}}"


def escape(value: object) -> str:
    r"""Return any value as LaTeX that prints it.

    >>> print(escape(r"\input{x} 5%"))
    \textbackslash{}input\{x\} 5\%
    """
    return "".join(map(_character, unicodedata.normalize("NFC", str(value)))).replace("--", "-{}-")


def _rows(table: Table, columns: list[int], alignment: str) -> str:
    header, *rows = (" & ".join(escape(row[at]) for at in columns) + r" \\" for row in (table.header, *table.rows))
    caption = escape(f"{table.title}{', continued' * (columns[1:2] > [1])}. {table.caption}".strip())
    lines = [rf"\begin{{longtable}}{{{alignment}}}", rf"\caption{{{caption}}} \\", r"\toprule", header, r"\midrule"]
    lines += [
        r"\endfirsthead",
        r"\toprule",
        header,
        r"\midrule",
        r"\endhead",
        *rows,
        r"\bottomrule",
        r"\end{longtable}",
    ]
    if len(rows) <= MAX_UNBROKEN_ROWS:  # a minipage prevents page breaks
        lines = [r"\noindent\begin{minipage}{\linewidth}", *lines, r"\end{minipage}\par\bigskip"]
    return "{\\footnotesize\n" + "\n".join(lines) + "\n}\n"


def tabular(table: Table) -> str:
    """Return a table that may run over pages. One that is too wide is split, with its first column in each part."""
    widths = [max(map(len, column)) for column in zip(table.header, *table.rows)]
    if len(widths) == 2 and sum(widths) > 80:
        return _rows(table, [0, 1], r"p{0.3\linewidth}p{0.62\linewidth}")
    parts = [[0]]
    for at in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[own] + 3 for own in (*parts[-1], at)) > LINE_CHARACTERS:
            parts.append([0])
        parts[-1].append(at)
    return "\n".join(_rows(table, columns, "l" + "r" * (len(columns) - 1)) for columns in parts)
