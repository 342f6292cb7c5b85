"""Recognise numbers and dates whose value depends on a locale, so that they can be refused.

"1,200" may be 1200 or 1.2, and "03/04/2021" may be in March or in April. Such text is never read.
"""

import re
from collections.abc import Sequence

from treelearn._data.errors import InputError, show
from treelearn._data.readers.text import DATE

_CURRENCY = "[$\xa2-\xa5\u20a0-\u20c0]"
_SPACE = "[ \xa0\u202f]"
_PLAIN = r"(?:\d+\.?\d*|\.\d+)"
# With three dots, a text would more likely be an IP address.
_SEPARATED = (
    rf"(?:[1-9]\d{{0,2}}(?:(?:,\d\d)*(?:,\d{{3}})+|(?:(?:{_SPACE}|')\d{{3}})+)(?:[.,]\d+)?"
    r"|[1-9]\d{0,2}(?:(?:\.\d{3})+,\d+|(?:\.\d{3}){2})|\d+,\d+)"
)
_AMOUNT = f"(?:{_SEPARATED}|{_PLAIN})"
_NUMBER = (
    rf"[-(]?(?:{_SEPARATED}|[A-Z]{{0,2}}{_CURRENCY}{_SPACE}?-?{_AMOUNT}"
    rf"|\+?{_AMOUNT}{_SPACE}?(?:%|{_CURRENCY}))\)?"
)
_DAY, _PADDED_DAY = r"(?:0?[1-9]|[12]\d|3[01])", r"(?:0[1-9]|[12]\d|3[01])"
_YEAR, _MONTH_NAME = r"(?:1[89]|2[01])\d\d", r"[A-Z][a-z]{2,8}\.?"
# With dots and a short year, only padded days are taken, since "1.2.10" is a version.
_DATE = (
    rf"(?:{_DAY}[/.-]{_DAY}[/.-]{_YEAR}|{_DAY}[/-]{_DAY}[/-]\d\d"
    rf"|{_PADDED_DAY}\.{_PADDED_DAY}\.\d\d|{_YEAR}[/-]{_DAY}[/-]{_DAY}"
    rf"|{_DAY}[ -]{_MONTH_NAME}[ -]{_YEAR}|{_MONTH_NAME} {_DAY}, {_YEAR})"
    r"(?:,?[ T]\d\d?:\d\d.{0,24})?"
)
# Other programs write numbers and times in these ways, which are not read either. A unit needs a
# fraction before it, since "12 A" may be a code.
_FRACTION, _CLOCK = r"\d+\.\d+", r"\d+:[0-5]\d"
_OTHER_NUMBERS = (
    f"\u2212{_PLAIN}|-?{_PLAIN}[\xa0\u202f]|[\xa0\u202f]-?{_PLAIN}"
    rf"|\({_FRACTION}\)|{_FRACTION}-"
    rf"|-?{_FRACTION} [A-Za-z/]{{1,4}}|[A-Z]{{3}} -?{_FRACTION}"
)
_OTHER_TIMES = (
    rf"{_PADDED_DAY}[A-Z][A-Za-z]{{2}}{_YEAR}|{_YEAR}\d{{4}}T\d{{6}}Z?"
    rf"|[A-Z][a-z]{{2}}, {_DAY} {_MONTH_NAME} {_YEAR} {_CLOCK}.{{0,12}}"
    rf"|\d:[0-5]\d(?::[0-5]\d)?|(?:\d+ days?,? )?{_CLOCK}:[0-5]\d"
)
AMBIGUOUS = re.compile(f" *(?:{_NUMBER}|{_DATE}|{_OTHER_NUMBERS}|{_OTHER_TIMES}) *", re.ASCII)
_DATE_OR_TIME = re.compile(f" *(?:{_DATE}|{_OTHER_TIMES}) *", re.ASCII)
_CENSORED = re.compile(f" *(?:[<>\u2264\u2265]=? ?-?{_PLAIN}|{_PLAIN}\\+) *", re.ASCII)
_PHONE_NUMBER = re.compile(r"\d+(?: \d+){2,}", re.ASCII)
_BELOW_THOUSAND = re.compile(r" *-?\d{1,3} *", re.ASCII)
_DOTTED_THOUSANDS = re.compile(r" *-?[1-9]\d{0,2}(?:\.\d{3})+ *", re.ASCII)
# Fewer whole numbers than this, among numbers with three decimals, may be markers such as 0 and -1.
_MIN_WHOLE_NUMBERS = 4


def find_ambiguous(texts: Sequence[str]) -> list[str]:
    """Return the texts that spell a number or a date in a way that could be misread."""
    # An impossible day in ISO 8601, such as "2021-02-30", has no second reading.
    found = [text for text in filter(AMBIGUOUS.fullmatch, texts) if not DATE.fullmatch(text)]
    are_phone_numbers = len(set(map(len, found))) == 1 and all(map(_PHONE_NUMBER.fullmatch, found))
    return [] if are_phone_numbers else found


def find_censored(texts: Sequence[str]) -> list[str]:
    """Return the texts that give only a bound on a number, such as "<5" or "65+"."""
    return list(filter(_CENSORED.fullmatch, texts))


def find_dotted_thousands(numbers: Sequence[str]) -> list[str]:
    """Return the texts like "1.200", if all the other plain numbers are like "950".

    Each is a plain number by itself, but together they show that the dot separates thousands.
    """
    dotted = []
    for text in numbers:
        if _DOTTED_THOUSANDS.fullmatch(text):
            dotted.append(text)
        elif not _BELOW_THOUSAND.fullmatch(text):
            return []
    return dotted if len(numbers) - len(dotted) >= _MIN_WHOLE_NUMBERS else []


def ambiguity_error(text: str, *, can_be_categorical: bool) -> InputError:
    """Return the refusal of a column that has this text, with advice for its kind of value."""
    if _DATE_OR_TIME.fullmatch(text):
        advice = (
            "with pandas.to_datetime(column, format=...), or pandas.to_timedelta for durations."
        )
    else:
        advice = (
            "with the thousands and decimal options of pandas.read_csv. To make a few such cells "
            "missing, use pandas.to_numeric(column, errors='coerce')."
        )
    return InputError(
        f"It holds numbers or dates in a spelling that could be misread, such as {show(text)}. "
        f"Parse the column first, for example {advice}"
        + " If its values are names, list it in categorical_features."
        * can_be_categorical
    )
