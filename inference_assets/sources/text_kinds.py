"""The kinds of value that text in a CSV file or a folder's name can spell.

A survey finds which kinds a column holds. The patterns mean the same in Java and in RE2.
"""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc


class Kind(NamedTuple):
    pattern: str
    # For a number, the decimal marks that it can be read with, and those that make it whole.
    marks: str = ""
    whole: str = ""
    # Whether it has marks to remove or replace before it can be cast.
    is_marked: bool = False


# For each kind that a column holds, its longest value, and the greatest of those.
Survey = dict[Kind, str]

MINUS = "\u2212"
# Besides a point or a comma, these can stand between thousands.
SPACES = " \u00a0\u202f\u2009'\u2019"
_SIGN = f"[-+{MINUS}]?"
_LEAD = r"[1-9]\d{0,2}"
# Any but those like 1.234, whose point could stand between thousands.
_FRACTION = rf"((0|[1-9]\d{{3,}})\.\d+|{_LEAD}\.(\d\d?|\d{{4,}}))"
_EXPONENT = r"[eE](-\d+|\+?([0-2]?\d?\d|30[0-7]))"  # 12E345 is a code, and no double
_DAY = r"\d{4}-((0?[1-9]|1[0-2])-(0?[1-9]|[12]\d)|(0?[13-9]|1[0-2])-30|(0?[13578]|1[02])-31)"
_TIME = r"\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])[T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"

FRACTION = Kind(f"^-?{_FRACTION}$", ".")
POSITIVE = Kind(r"^(0|[1-9]\d*)$", ".,", ".,")
NEGATIVE = Kind(r"^-[1-9]\d*$", ".,", ".,")
POINT_OR_THOUSANDS = Kind(rf"^[-+]?{_LEAD}\.\d{{3}}$", ".,", ",")
COMMA_OR_THOUSANDS = Kind(rf"^{_SIGN}{_LEAD},\d{{3}}$", ".,", ".", True)
# Such as 007 or +4930123456. pandas reads them as numbers, which would change a carried value.
WHOLE_CODE = Kind(r"^([-+]?0\d+|\+\d+)$", ".,", ".,")
FRACTION_CODE = Kind(r"^[-+]?0\d+\.\d+$", ".")
OTHER_FRACTION = Kind(rf"^[-+]?(\d+\.\d*|\.\d+)({_EXPONENT})?$", ".")
SCIENTIFIC = Kind(rf"^(-0|[-+]?(\d+{_EXPONENT}|(?i:inf|infinity)))$", ".,")
MINUS_FRACTION = Kind(f"^{MINUS}{_FRACTION}$", ".", "", True)
COMMA_FRACTION = Kind(rf"^{_SIGN}(0|[1-9]\d*)?,\d+({_EXPONENT})?$", ",", "", True)
SPACED_WHOLE = Kind(rf"^({MINUS}\d+|{_SIGN}{_LEAD}([{SPACES}]\d{{3}})+)$", ".,", ".,", True)
# India groups all but the last three digits in twos.
WHOLE_WITH_COMMAS = Kind(rf"^{_SIGN}{_LEAD}((,\d{{3}})+|(,\d\d)+),\d{{3}}$", ".", ".", True)
WHOLE_WITH_POINTS = Kind(rf"^{_SIGN}{_LEAD}(\.\d{{3}}){{2,}}$", ",", ",", True)
GROUPED_FRACTION = Kind(rf"^{_SIGN}{_LEAD}(,\d\d)*([,{SPACES}]\d{{3}})+\.\d+$", ".", "", True)
POINTS_THEN_COMMA = Kind(rf"^{_SIGN}{_LEAD}(\.\d{{3}})+,\d+$", ",", "", True)
SPACES_THEN_COMMA = Kind(rf"^{_SIGN}{_LEAD}([{SPACES}]\d{{3}})+,\d+$", ",", "", True)
# A number as accountants write a negative one, (3.5) or 3.5-, or in full-width characters.
_AMOUNT = rf"\d[\d.,{SPACES}]*"
_WIDE = "[\uff0c-\uff0e\uff10-\uff19]"
# A number that was copied from a web page often has one of these beside it.
NO_BREAK = "[\u00a0\u202f]"
_BESIDE_NO_BREAK = f"[-+]?{_AMOUNT}{NO_BREAK}|{NO_BREAK}+[-+]?{_AMOUNT}"
UNUSUAL_NUMBER = Kind(rf"^(\({_AMOUNT}\)|{_AMOUNT}-|([-\d.,]*{_WIDE})+[\d.,]*|{_BESIDE_NO_BREAK})$")
# Amounts of money, each with its sign. Those of two currencies do not make one column of numbers.
MONEY = {
    Kind(rf"^[-(]?([{sign}][{SPACES}]*[-(]?{_AMOUNT}|{_AMOUNT}[{sign}])\)?$"): sign
    for sign in "$€£¥"
}
NAN = Kind(r"^(?i:-?nan)$")
# pandas' words, in any case, and the one that databases export.
MISSING = Kind(r"^((?i:na|#?n/a|null|none)|#N/A N/A|#NA|<NA>|-?1\.#(IND|QNAN)|\\N)$")
# To an accountant a dash is zero, so it is not taken for a missing value unasked.
MAYBE_MISSING = Kind(r"^[-?]$")
BOOLEAN = Kind(r"^(?i:true|false)$")
DATE = Kind(f"^{_DAY}$")
LOCAL_TIME = Kind(f"^{_TIME}$")
INSTANT = Kind(rf"^{_TIME}(Z|[-+]\d\d(:?\d\d)?)$")
TOTAL_WORD = (
    r"(?i:(grand |overall |sub ?)?totals?|sum|summe|gesamt(summe|ergebnis)?|totaal|totale"
    "|total g.n.ral)"
    "|合計|合计|총계|Итого"
)
# Such as Total, or Total 2026.
TOTAL = Kind(f"^({TOTAL_WORD})([ :].{{0,30}})?$")
WORDS = Kind("")

# A value is of the first kind that it matches.
KINDS = (
    *(FRACTION, POSITIVE, NEGATIVE, POINT_OR_THOUSANDS, COMMA_OR_THOUSANDS, WHOLE_CODE),
    *(FRACTION_CODE, OTHER_FRACTION, SCIENTIFIC, COMMA_FRACTION, SPACED_WHOLE, WHOLE_WITH_COMMAS),
    *(WHOLE_WITH_POINTS, GROUPED_FRACTION, POINTS_THEN_COMMA, SPACES_THEN_COMMA, NAN, MISSING),
    *(MINUS_FRACTION, MAYBE_MISSING, BOOLEAN, DATE, LOCAL_TIME, INSTANT),
    *(UNUSUAL_NUMBER, *MONEY, TOTAL, WORDS),
)
# An example is cut to this length, since a column may hold whole documents.
LONGEST_EXAMPLE = 100
_SAMPLE = 4096


def survey_of(text: pa.Array) -> Survey:
    found, text = Survey(), text.drop_null()
    # Values repeat if the first ones do. Otherwise, what the commonest numbers leave tends to.
    repeats = 2 * len(text[:_SAMPLE].unique()) < len(text[:_SAMPLE])
    for kind in KINDS:
        if kind == (KINDS[0] if repeats else NEGATIVE):
            text = text.unique()
        if not len(text):
            break
        if (matches := pc.match_substring_regex(text, kind.pattern)).true_count:
            lengths = pc.if_else(matches, pc.binary_length(text), -1)
            longest = text.filter(pc.equal(lengths, pc.max(lengths)))
            found[kind] = pc.max(longest).as_py()[:LONGEST_EXAMPLE]
            text = text.filter(pc.invert(matches))
    return found


def joined(one: Survey, other: Survey) -> Survey:
    """Returns the survey of both parts of a column."""
    examples = sorted([*one.items(), *other.items()], key=lambda each: (len(each[1]), each[1]))
    return dict(examples)


def any_of(*kinds: Kind) -> str:
    return "|".join(kind.pattern for kind in kinds)
