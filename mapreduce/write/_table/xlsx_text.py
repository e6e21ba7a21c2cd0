"""Write any text to an Excel sheet exactly. This is apart from `xlsx.py` because it imports XlsxWriter."""

import re

from xlsxwriter.worksheet import Worksheet

_NOT_IN_XML = r"\x00-\x08\x0b-\x1f\ufffe\uffff"
# An underscore is escaped wherever it would start an escape, also one that the next escape's underscore would end.
_NEEDS_ESCAPE = re.compile(rf"[{_NOT_IN_XML}]|_(?=x[0-9A-Fa-f]{{4}}[_{_NOT_IN_XML}])")


class ExactTextWorksheet(Worksheet):  # type: ignore[misc]
    """Replaces the two methods of XlsxWriter's worksheet that would change some texts. No option does this."""

    @staticmethod
    def _escape_control_characters(data: object) -> object:
        """Apply the format's `_xHHHH_` escapes. XlsxWriter misses overlapping ones, as in `_x0041_x0042_`."""
        if not isinstance(data, str):
            return data
        return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", data)

    def _xml_rich_inline_string(self, string: str, attributes: object = ()) -> None:
        """Write plain text. Some versions of XlsxWriter take any text between `<r>` and `</r>` for their own XML."""
        self._xml_inline_string(string, False, attributes)
