"""Read a column of dates or times in SQL, whether it has the engine's own type or holds text.

The engines' own parsers disagree with each other, and some depend on the session's time zone. Text
is therefore cut into its fields, in the spellings that `treelearn._data.readers.text` reads.
"""

from treelearn._data.readers.columns import Kind
from treelearn.export.sql._cells import DATE_PATTERN, Cells

#: A stage maps names to their SQL. The first stage reads the table, and each other the ones before.
Stage = dict[str, str]

_HOUR, _SIXTY = "[0-2][0-9]", "[0-5][0-9]"
_OFFSETS = [f"[+-]{_HOUR}{minutes}" for minutes in ("", _SIXTY, f":{_SIXTY}")]


def read_time(
    cells: Cells, kind: Kind, time_zone: str | None, alias: str
) -> tuple[list[Stage], str]:
    """Return some stages, and an expression of their columns that gives each cell's seconds.

    An engine with types for times parses text only in a column that held text at fit.
    """
    native, double = "WHEN {} THEN {}".format(*cells.read_native_time(kind)), cells.dialect.double
    if cells.has_times and kind == "instant" and time_zone == "UTC":
        native += " WHEN {} THEN {}".format(*cells.read_native_time("datetime"))
    if cells.has_times and not cells.skips_strays:
        return [], f"CASE {native} ELSE {cells.refuse(cells.as_text(), double)} END"
    seconds, raw, text, full, rest, zone = (
        f"{name}_{alias}" for name in ("seconds", "raw", "text", "full", "rest", "zone")
    )
    # Completing a month, a date or a time of day leaves only one layout to read.
    completed = f"{text} || substr('1970-01-01 00:00', length({text}) + 1)"
    is_month = f"length({text}) = 7 AND substr({text}, 1, 2) BETWEEN '18' AND '21'"
    completed = f"CASE WHEN length({text}) = 10 OR {is_month} THEN {completed} ELSE {text} END"
    tail = f"substr({full}, 17)"
    offset = f"ltrim({tail}, ':.0123456789 ')"
    stages = [
        {seconds: f"CASE {native} END", raw: cells.as_text()},
        {text: f"CASE WHEN {seconds} IS NULL THEN {cells.fold(raw)} END"},
        {full: f"'1970-01-01 ' || {text}" if kind == "time" else completed},
        {
            rest: f"rtrim(substr({tail}, 1, length({tail}) - length({offset})))",
            zone: offset,
        },
    ]
    fields = _Fields(cells, full, rest, zone)
    parsed = fields.count_seconds()
    if not cells.skips_strays:
        parsed = f"COALESCE({parsed}, {cells.refuse(text, double)})"
    if is_unclear := fields.has_unclear_zone(kind, time_zone):
        parsed = f"CASE WHEN {is_unclear} THEN {cells.refuse(text, double)} ELSE {parsed} END"
    return stages, (
        f"CASE WHEN {text} IS NULL THEN {seconds} WHEN {fields.are_valid()} THEN {parsed} "
        f"ELSE {cells.read_stray(text, double)} END"
    )


class _Fields:
    """The fields of the folded text `full`, whose minutes are followed by `rest` and `zone`."""

    def __init__(self, cells: Cells, full: str, rest: str, zone: str) -> None:
        self.cells, self.full, self.rest, self.zone = cells, full, rest, zone

    def are_valid(self) -> str:
        fits, full, rest, zone = self.cells.fits, self.full, self.rest, self.zone
        has_fraction = f"{fits(rest, f':{_SIXTY}[.][0-9]*')} AND NOT {fits(rest, '*[.]*[:. ]*')}"
        has_offset = " OR ".join(fits(zone, each) for each in _OFFSETS)
        return (
            f"{fits(full, f'{DATE_PATTERN}[t ]{_HOUR}:{_SIXTY}*')} "
            f"AND substr({full}, 6, 2) BETWEEN '01' AND '12' AND substr({full}, 12, 2) < '24' "
            f"AND ({rest} = '' OR {fits(rest, f':{_SIXTY}')} OR {has_fraction}) "
            f"AND ({zone} IN ('', 'z') OR {has_offset})"
        )

    def has_unclear_zone(self, kind: Kind, time_zone: str | None) -> str | None:
        """Return the condition under which `parse_texts` refuses a text for its offset."""
        if kind != "instant":
            return f"ltrim({self.zone}, 'z+-0:') <> ''"
        return None if time_zone == "UTC" else f"{self.zone} = ''"

    def count_seconds(self) -> str:
        def number(text: str, *span: int) -> str:
            digits = f"substr({text}, {', '.join(map(str, span))})"
            return f"CAST('0' || {digits} AS {self.cells.dialect.double})"

        full, rest, zone = self.full, self.rest, self.zone
        digits = f"replace({zone}, ':', '')"
        sign = f"CASE WHEN substr({zone}, 1, 1) = '-' THEN -1 ELSE 1 END"
        offset = f"{sign} * ({number(digits, 2, 2)} * 3600 + {number(digits, 4)} * 60)"
        clock = f"{number(full, 12, 2)} * 3600 + {number(full, 15, 2)} * 60 + {number(rest, 2, 2)}"
        # The fraction comes last, so that the sum is rounded only once.
        nanoseconds = number(f"{rest} || '{'0' * 9}'", 5, 9)
        return f"{self.cells.read_date(full)} + {clock} - {offset} + {nanoseconds} / {10**9}"
