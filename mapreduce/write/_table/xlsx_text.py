"""A worksheet that holds any text exactly. XlsxWriter has no option for this, so two of its methods are replaced."""

import re
from typing import Any

from xlsxwriter.worksheet import Worksheet

_NOT_IN_XML = r"\x00-\x08\x0b-\x1f\ufffe\uffff"
# An underscore is escaped wherever it would start an escape, also one that the next escape's underscore would end.
_NEEDS_ESCAPE = re.compile(rf"[{_NOT_IN_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_IN_XML}])")


class ExactTextWorksheet(Worksheet):  # type: ignore[misc]
    @staticmethod
    def _escape_control_characters(data: Any) -> Any:
        """Apply the format's `_xHHHH_` escapes. XlsxWriter misses overlapping ones, as in `_x0041_x0042_`."""
        if not isinstance(data, str):
            return data
        return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", data)

    def _xml_rich_inline_string(self, string: str, attributes: Any = ()) -> None:
        """Write plain text. Some versions of XlsxWriter take any text between `<r>` and `</r>` for their own XML."""
        self._xml_inline_string(string, False, attributes)
