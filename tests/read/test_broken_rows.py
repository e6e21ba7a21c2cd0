"""A broken row is not mistaken for a title, and its error gives only the advice that can apply."""

import pytest
from support import keep

from mapreduce import Dataset, InputError, read


def read_skipping(source):
    rows = Dataset(source, skip_bad_records=5, backend="inline").materialize()
    return list(rows), list(rows.skipped)


@pytest.mark.parametrize("broken", ["1;a;1,5;extra", "1;1,5", "ERROR export failed, retry"])
@pytest.mark.parametrize(("position", "length"), [(0, 3), (0, 150), (2, 150)])
def test_a_broken_row_does_not_overturn_the_delimiter(file, broken, position, length):
    lines = [f"{n};b;{n},50" for n in range(length)]
    lines.insert(position, broken)
    source = read.csv(file("\n".join(["order id;name;amount", *lines])), types={"amount": float}, decimal=",")
    rows, skipped = read_skipping(source)
    assert rows == [{"order id": str(n), "name": "b", "amount": n + 0.5} for n in range(length)]
    assert [(skip.line, skip.record) for skip in skipped] == [(position + 2, broken)]
    assert "skip_" not in skipped[0].reason


@pytest.mark.parametrize(("delimiter", "cell"), [(";", "Doe, Jo"), (",", "red;blue"), ("\t", "a|b")])
def test_nor_when_each_row_holds_another_delimiter_as_text(file, delimiter, cell):
    lines = ["id name", "1 {}", "2 {} extra", "3 {}", "4 {}"]
    rows, skipped = read_skipping(
        read.csv(file("\n".join(line.replace(" ", delimiter).format(cell) for line in lines)))
    )
    assert rows == [{"id": n, "name": cell} for n in "134"]
    assert [skip.line for skip in skipped] == [3]


def test_a_broken_row_does_not_break_a_tie_for_decimal_commas(file):
    with pytest.raises(InputError, match="could be separated by ',' or ';'"):
        list(read.csv(file("id;amount, net\n1;1,5\n2;2,5;extra\n3;3,5\n")))


@pytest.mark.parametrize(
    "top", ["Sales, 2024\nname;price", "Sales, 2024\nname;price, net", "Sales\nname;price", "Sales|2024\nname;price"]
)
def test_a_title_is_still_refused(file, top):
    with pytest.raises(InputError, match=r"line 1: .*`skip_rows`"):
        read_skipping(read.csv(file(top + "\nx;1,5" * 20 + "\ny;2\n")))


@pytest.mark.parametrize(
    ("text", "options", "advice"),
    [
        ("Sales,March,final\nshop,n\nx,1\n", {}, "`skip_rows`"),
        ("".join(f"fact {n},yes\n" for n in range(12)) + "shop,day,n\n" + "x,mon,y\n" * 50, {}, "`skip_rows`"),
        ("x;1\ny;2\n", {"names": ["a", "b"], "delimiter": ","}, "`delimiter`"),
        ("shop,n\n" + "x,1\n" * 50 + "y\n", {}, None),
        ("shop,n\nx,1\ny,z,z\n", {}, None),
        ("x,1\ny\nz,2\n", {"names": ["a", "b"]}, None),
    ],
)
def test_a_ragged_row_blames_the_layout_only_if_other_rows_are_ragged_too(file, text, options, advice):
    with pytest.raises(InputError, match=r"this row has \d columns") as raised:
        list(read.csv(file(text), **options))
    given = [option for option in ("`skip_rows`", "`delimiter`") if option in str(raised.value)]
    assert given == ([advice] if advice else [])


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (read.jsonl, "1\n{oops\n{oops\n"),
        (read.csv, "a,b\n1\n1\n2,3\n4,5\n"),
        (lambda path: read.csv(path, types={"a": int}), "a\nN/A\nN/A\n"),
    ],
)
def test_skipping_is_advised_only_when_it_is_off(inline, file, make, text):
    source = make(file(text))
    with pytest.raises(InputError, match=r"line 2: .*\. A job can skip such records with `skip_bad_records`$"):
        inline(keep, inputs=source)
    with pytest.raises(InputError, match=r"line 3: [^\n]*than skip_bad_records=1 allows\)$"):
        inline(keep, inputs=source, skip_bad_records=1)
    assert ["skip_" in skip.reason for skip in read_skipping(source)[1]] == [False, False]
