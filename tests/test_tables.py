"""A file is a sequence of tables and other text. The command gets the one that it means, and never loses a row."""

import gzip
import json
import random
import re
import shlex

import pandas as pd
import pytest

import lsqfit
from tests.support import close, codes, estimates, in_process, saved

PROSE = [
    "The pump was restarted at noon",
    "Run 12 took 3.5 s on 4 cores, as planned",
    "# a remark; with 1, 2",
    "Operator: Kim",
    "Gain: 5",
    "[Section]",
    "-" * 20,
]


def block(slope, xs=(1, 2, 4), separator=","):
    return "".join(f"{x}{separator}{slope * x}\n" for x in xs)


def slope_of(text, **options):
    fit = lsqfit.fit(saved(text), **options)
    return fit.coefficients[1].estimate, fit.n


def random_file(rng):
    """The text, and each table's names, rows and lines."""
    lines, tables = [], []
    for number in range(rng.randint(1, 4)):
        lines += [*rng.choices(PROSE, k=rng.randint(0, 4)), ""]
        separator, decimal = rng.choice([(",", "."), (";", ","), ("\t", "."), ("   ", "."), (" | ", ".")])
        names = [f"{word}{'abcd'[number]}" for word in ("time", "load", "gap")][: rng.randint(2, 3)]
        is_labelled = rng.random() < 0.3
        rows = [[row + 0.5, *(rng.randint(-99, 99) / 4 for _ in names[1:])] for row in range(rng.choice([3, 7, 90]))]
        lines.append(separator.join(["id"] * is_labelled + names))
        lines += [separator.join(["[m]"] * (len(names) + is_labelled))] * (rng.random() < 0.3)
        first = len(lines) + 1
        for place, row in enumerate(rows):
            lines += [rng.choice(["", "# lunch"])] * (place > 0 and rng.random() < 0.05)
            lines.append(separator.join([f"s{place}"] * is_labelled + [str(v).replace(".", decimal) for v in row]))
        tables.append((names, rows, f"lines {first} to {len(lines)}"))
        lines.append("")
    return rng.choice(["\n", "\r\n"]).join([*lines, *rng.choices(PROSE, k=rng.randint(0, 2)), ""]), tables


@pytest.mark.parametrize("seed", range(40))
def test_each_table_among_prose_reads_back_as_written(seed):
    text, tables = random_file(random.Random(seed))
    for names, rows, lines in tables:
        fit = lsqfit.fit(saved(text), x=names[0], y=names[-1], errors="classical")
        written = lsqfit.fit(x=[row[0] for row in rows], y=[row[-1] for row in rows], errors="classical")
        assert (estimates(fit), fit.n) == (close(estimates(written), digits=12), len(rows))
        assert len(tables) == 1 or f"only {lines}" in fit.input.notes


BLOCKS = {
    "comments": f"# sample\n{block(2)}# dark\n{block(3)}",
    "comments, and other x": f"# sample\n{block(2)}# dark\n{block(3, (2, 3, 5))}",
    "markdown headings": "".join(
        f"## {name}\n\n| t | v |\n|---|---|\n" + "".join(f"| {x} | {slope * x} |\n" for x in xs)
        for name, slope, xs in [("Sample", 2, (1, 2, 4)), ("Dark", 3, (5, 6, 8))]
    ),
    "words": f"t,v\nSample\n{block(2)}Dark\n{block(3)}",
    "titles and headers": f"Sample\nt,v\n{block(2)}\nDark\nt,v\n{block(3)}",
    "comments and headers": f"# sample\nt,v\n{block(2)}# dark\nt,v\n{block(3)}",
    "settings between": f"Gain,1\nRange,2\nt,v\n{block(2)}\nGain,5\nRange,7\nt,v\n{block(3)}",
    "a warning between": f"t v\n{block(2, separator=' ')}WARNING: the pump has stopped\n{block(3, (5, 6, 7), ' ')}",
}


@pytest.mark.parametrize("form", BLOCKS)
def test_blocks_under_new_headings_are_chosen_by_number(form):
    with pytest.raises(lsqfit.DataError, match=r"(?s)--table 1.*--table all.*1: lines \d+ to \d+.*2: lines"):
        slope_of(BLOCKS[form])
    assert [slope_of(BLOCKS[form], table=number) for number in (1, 2)] == [(2, 3), (3, 3)]
    assert slope_of(BLOCKS[form], table="all")[1] == 6
    with pytest.raises(lsqfit.UsageError, match="has 2 tables"):
        slope_of(BLOCKS[form], table=3)


@pytest.mark.parametrize(
    "between", ["\n", "# second run\n", "t,v\n", "\n# lab\nt,v\ns,m\n", "-------\n", "\ufefft,v\n"]
)
def test_what_stands_within_one_table_changes_nothing(between):
    assert slope_of(f"# lab\nt,v\ns,m\n{block(2)}{between}{block(2)}") == (2, 6)


def test_a_second_header_in_another_order_is_matched_by_name():
    text = f"t,v\n{block(2)}v,t\n10,5\n12,6\n"
    with pytest.raises(lsqfit.DataError, match="--table all"):
        slope_of(text, x="t", y="v")
    assert slope_of(text, x="t", y="v", table="all") == (2, 5)


def test_without_names_only_a_much_shorter_table_gives_way():
    def with_rows(count):
        return f"{block(5, range(3), ' ')}\nRun 2 of the day\nt,v\n{block(2, range(count))}"

    assert slope_of(with_rows(30)) == (2, 30)
    with pytest.raises(lsqfit.DataError, match="--table 1"):
        slope_of(with_rows(20))


def test_a_word_after_shifted_cells_is_no_note():
    with pytest.raises(lsqfit.DataError, match="line 3 has 4 values"):
        slope_of("name,t,v\nLee,1,2\nSmith, J,2,checked\nKim,3,6\n", x="row", y="v")


def test_tables_in_different_units_are_not_joined():
    with pytest.raises(lsqfit.DataError, match="in mV here, but in V above"):
        slope_of(f"t,v\ns,V\n{block(2)}\nt,v\ns,mV\n{block(2)}", table="all")


def test_names_in_an_expression_or_a_formula_find_their_table():
    text = f"a,b\n{block(2)}\nt (s),v\n{block(3)}\nload,gap\n{block(5)}"
    assert slope_of(text, x="t (s)", y="2*v") == (6, 3)
    assert estimates(lsqfit.fit(saved(text), model="k*load", y="gap")) == [5]
    with pytest.raises(lsqfit.UsageError, match=r"(?s)none of its tables.*load and gap"):
        slope_of(text, x="lode", y="gap")


@pytest.mark.parametrize("damage", ["ERR,ERR", "foo,bar", "ERROR", "3,oops", "oops,6", "3,6,9", "3;6", "2.2.1,6"])
@pytest.mark.parametrize("before", [1, 3, 80])
def test_a_damaged_row_does_not_end_its_table(damage, before):
    with pytest.raises(lsqfit.DataError, match=f"line {before + 2}"):
        slope_of(f"t,v\n{block(2, range(before))}{damage}\n{block(2, range(100, 104))}", x="t", y="v")


@pytest.mark.parametrize("label", ["Total", "Subtotal", "East total", "Summe"])
@pytest.mark.parametrize("size", [2, 70])
def test_totals_are_left_out_wherever_they_stand(label, size):
    def group(xs):
        return "".join(f"s{x},{x},{2 * x + 1}\n" for x in xs) + f"{label},{sum(xs)},{2 * sum(xs) + size}\n"

    fit = lsqfit.fit(saved("shop,x,y\n" + "".join(group(range(start, start + size)) for start in (1, 100, 200))))
    assert (estimates(fit), fit.n, codes(fit)) == ([1, 2], 3 * size, ["totals-row"] * 3)


def test_a_label_that_only_sounds_like_a_total_is_data():
    by_sex = "".join(f"{sex},{year},{year}\n" for year in (1, 2, 3) for sex in ("M", "F", "Total"))
    assert slope_of("sex,x,y\n" + by_sex) == (1, 9)
    assert slope_of("film,x,y\nAlien,1,2\nHeat,2,4\nTotal Recall,7,14\nUp,4,8\n") == (2, 4)


def test_one_name_over_replicates_is_not_taken_for_the_first():
    text = "dose,Control,,Treated,\n1,5,6,2,3\n3,15,18,6,9\n5,25,30,10,15\n"
    assert slope_of(text, x="dose", y="3") == (6, 3)
    with pytest.raises(lsqfit.UsageError, match="names columns 2 and 3"):
        slope_of(text, x="dose", y="Control")


@pytest.mark.parametrize(
    "text", ["t,v\n1,2 mm\n2,4 mm\n3,6 cm\n", "t v\n1 2 mm\n2 4 mm\n3 6 cm\n", "t,v\n1,2\n2,4\n3,6k\n"]
)
def test_two_units_in_a_column_are_an_error(text):
    with pytest.raises(lsqfit.DataError, match=r"line 4.*the unit (cm|k)"):
        slope_of(text)


def test_the_sheet_with_the_named_columns_is_meant():
    with pd.ExcelWriter("book.xlsx") as book:
        for name, columns, slope in [("Setup", "ab", 1), ("May", "tv", 2), ("June", "tv", 3), ("Fit", "pq", 4)]:
            frame = pd.DataFrame([[x, slope * x] for x in (1, 2, 4)], columns=list(columns))
            frame.to_excel(book, sheet_name=name, index=False)
    assert [lsqfit.fit("book.xlsx", **each).input.sheet for each in ({}, {"y": "q"}, {"table": 3})] == [
        "Setup",
        "Fit",
        "June",
    ]
    with pytest.raises(lsqfit.DataError, match=r"(?s)2: sheet 'May', rows 2 to 4.*3: sheet 'June'"):
        lsqfit.fit("book.xlsx", x="t", y="v")
    together = lsqfit.fit("book.xlsx", x="t", y="v", table="all")
    assert (estimates(together), together.n) == ([0, 2.5], 6)


LONG = "".join(f"s{x % 7},{x}.25,{2 * x}.5\n" for x in range(120_000))  # several chunks


def test_a_long_table_ends_where_its_shape_does():
    text = f"id,t,v\n{LONG}Subtotal,1,1\n# lunch\n{LONG}\nSettings\np;q\n{block(3, separator=';')}"
    fit = lsqfit.fit(saved(text), x="t", y="v")
    assert (fit.n, codes(fit)[0], fit.input.notes) == (240_000, "totals-row", ("only lines 2 to 240003",))
    assert estimates(fit)[1] == close(2, digits=12)


def test_a_table_far_down_a_pipe_is_found():
    text = f"id,t,v\n{LONG * 3}\np,q\n{block(3)}"
    fit = json.loads(in_process("fit", "-x", "p", "-y", "q", "--json", input=text.encode()).stdout)
    assert (fit["n"], fit["coefficients"][1]["estimate"]) == (3, 3)


def test_a_rival_far_below_a_long_table_stops_the_run():
    text = f"Sample\nid,t,v\n{LONG}\nDark\nid,v,t\na,2,1\nb,4,2\n"
    with pytest.raises(lsqfit.DataError, match="2: lines 120006 to 120007 under 'Dark'"):
        slope_of(text, x="t", y="v")
    assert slope_of(text, x="t", y="v", table="all") == (close(2, digits=12), 120_002)


def test_a_header_in_a_comment_far_down_is_seen():
    with pytest.raises(lsqfit.DataError, match="--table all"):
        slope_of(f"# id,t,v\n{LONG}# id,v,t\n{LONG}", x="t", y="v")


def test_a_damaged_row_far_down_is_an_error():
    with pytest.raises(lsqfit.DataError, match="line 120002"):
        slope_of(f"id,t,v\n{LONG}a,foo,bar\n{LONG}", x="t", y="v")


@pytest.mark.parametrize("line", [b"\n", b",\n", b"# nothing\n"])
def test_a_file_that_expands_to_nothing_is_refused(line):
    with pytest.raises(lsqfit.DataError, match="limit of 5,000,000 lines"):
        lsqfit.fit(saved(gzip.compress(line * 100_000) * 2000, "data.csv.gz"))


@pytest.mark.parametrize(
    "text",
    [
        "t,v\n1,2\nERR,OVLD\n2,4\n4,8\n5,it's off\n",
        "Gain,5\nRange,10\n1,2\n2,4\n4,8\n",
        "time,7\n1,2\n2,4\n4,8\n",
        "9,9,9\n1,2\n2,4\n4,8\n",
        "9,9,9\n7,7,7,7\n1,2\n2,4\n4,8\n",
        "Run\n1,2\n2,4\n4,8\n",
        f"# sample\n{block(2)}# dark\n{block(2)}",
    ],
)
def test_every_flag_that_a_message_suggests_works(run, text):
    with pytest.raises(lsqfit.DataError) as raised:
        slope_of(text)
    message = str(raised.value)
    flags = re.findall(r"--missing .*(?=\.$)|--(?:skip|table) \w+|--header|--decimal ,|--delimiter '.'", message)
    assert flags, message
    for flag in flags:
        run("fit", "data.csv", *shlex.split(flag))


def test_no_flag_is_suggested_for_a_column_of_text():
    with pytest.raises(lsqfit.LsqfitError, match="text") as raised:
        slope_of("x,state\n1,treated\n2,treated\n3,control\n", x="x", y="state")
    assert "--missing" not in str(raised.value)


@pytest.mark.parametrize("second", [(1, 2, 4), (500, 501, 503)])
def test_regions_under_their_own_comments_are_tables_of_their_own(second):
    text = "".join(
        f"# Region: {name}\n# t v\n{block(slope, xs, ' ')}\n"
        for name, slope, xs in [("A", 2, (1, 2, 4)), ("B", 3, second)]
    )
    with pytest.raises(lsqfit.DataError, match="--table"):
        slope_of(text, x="t", y="v")
    assert slope_of(text, x="t", y="v", table=2) == (3, 3)


@pytest.mark.parametrize("header", ["# t,v", "t,v"])
def test_so_are_regions_whose_comments_share_no_word(header):
    with pytest.raises(lsqfit.DataError, match="--table"):
        slope_of(f"# Carbon\n{header}\n{block(2)}\n# Oxygen\n{header}\n{block(3, (500, 501, 503))}", x="t", y="v")


def test_a_first_column_of_periods_is_not_passed_over_for_the_row_number():
    with pytest.raises(lsqfit.UsageError, match="say which columns"):
        slope_of(",temp\n2021Q1,1\n2021Q2,3\n2021Q4,7\n")


def test_files_that_carry_on_under_like_comments_are_one_table():
    assert slope_of(f"# saved 1 May\nt,v\n{block(2)}# saved 2 May\nt,v\n{block(2, (5, 6, 8))}") == (2, 6)


def test_a_first_row_that_counts_the_columns():
    assert slope_of("RLU,1,2,3\nA,1.5,3,0\nB,2.5,5,0\nC,4.5,9,0\n", x="1", y="2") == (2, 3)
    text = "run,1,2,3\nleft,2,4,0\nright,4,8,0\nup,5,10,0\n"
    with pytest.raises(lsqfit.DataError, match="--header or --no-header"):
        slope_of(text, x="2", y="3")
    assert [slope_of(text, x="1", y="2", header=True), slope_of(text, x="2", y="3", header=False)] == [(2, 3), (2, 4)]


@pytest.mark.parametrize(
    "text",
    [
        "Definition=Point #, t, v, 0\n0,1,2\n1,2,4\n2,4,8\n",
        "t\tv\tflag\n16N\t16N\t1S\n1\t2\t*\n2\t4\t*\n4\t8\t*\n",
        "t  v  sun\n1  2  5.1\n2  4  5.2#\n4  8  5.3#  Provisional\n",
        "t  v  sun\n1  2  5.1\n2  4  5.2*\n4  8  5.3*  Provisional\n",
        "t,v\n1,2.0 ± 0.2\n2,4.0±0.1\n4,8.0 +/- 0.3\n",
        "t;v\n1;(2,0 ± 0,2) mm\n2;4,0 ± 0,1 mm\n4;8,0 mm ± 0,3 mm\n",
        "t v\n1 2.0 ± 0.2\n2 4.0 ± 0.1\n4 8.0 ± 0.3\n",
        "t\tv\tw\n1\t2\t0\n2\t4\t0\n4\t8\t0\n" + "0\n" * 20,
    ],
)
def test_what_instruments_and_agencies_write(text):
    assert slope_of(text, x="t", y="v") == (2, 3)


@pytest.mark.parametrize("cell", ["8.0±0.2E-04", "80 +/- 2e-5", "8.00 ± 1.25e-4 mm"])
def test_an_exponent_that_may_be_shared_with_the_uncertainty_is_not_dropped(cell):
    with pytest.raises(lsqfit.DataError, match=r"line 4.*may be 8[.0]+[eE]-\d+ or 8"):
        slope_of(f"t,v\n1,2e-4\n2,4e-4\n4,{cell}\n", x="t", y="v")


@pytest.mark.parametrize("cell", ["(0.8 ± 0.2)E+01", "8.0000 ± 1.2e-3", "0.8e1 ± 0.2e1"])
def test_an_exponent_whose_owner_is_clear(cell):
    assert slope_of(f"t,v\n1,2\n2,4\n4,{cell}\n", x="t", y="v") == (2, 3)


@pytest.mark.parametrize("multiplier", ["k", "M", "million", "k estimated"])
def test_a_multiplier_after_a_number_is_no_note(multiplier):
    with pytest.raises(lsqfit.DataError, match=r"line 5.*has the unit"):
        slope_of(f"t v\n1 300\n2 600\n3 900\n4 1.2 {multiplier}\n", x="t", y="v")


def test_a_name_may_run_over_two_rows():
    text = "Time\tSample\tSample\n\tWeight\tTemperature\n1\t2\t3\n2\t4\t6\n4\t8\t12\n"
    assert [slope_of(text, x="Time", y=name)[0] for name in ("Sample Weight", "Temperature")] == [2, 3]


@pytest.mark.parametrize("header", ["##Temp/C;Time/min;Mass\n", "# Temp/C;Time/min;Mass\n# saved today\n"])
def test_a_mistyped_name_lists_those_that_a_comment_holds(header):
    with pytest.raises(lsqfit.UsageError, match="Time/min"):
        slope_of(header + "1;2;3\n2;4;6\n4;8;9\n", x="Tmp", y="Mas")


def test_a_first_column_without_a_name_is_x_unless_it_only_counts():
    for first, name in (("2021-03-01 2021-03-02 2021-03-04", "c1"), ("2001 2002 2004", "c1"), ("0 1 2", "row")):
        rows = "".join(f"{x},{y}\n" for x, y in zip(first.split(), (1, 3, 7), strict=True))
        fit = lsqfit.fit(saved(",temp\n" + rows))
        assert (fit.model.x, estimates(fit)[1]) == ((name,), 2 + (name == "row"))


def test_a_comment_with_one_name_too_many_is_listed():
    text = "# time mass error\n# saved\n" + block(2, separator=" ")
    with pytest.raises(lsqfit.UsageError, match=r"Line 1 has 'time', 'mass' and 'error'.* by number"):
        slope_of(text, x="time", y="mass")
    assert slope_of(text, x="1", y="2") == (2, 3)


@pytest.mark.parametrize("ending", ["\n\n", "\r\n\r\n", "\r\r\n", "\n\n\n"])
def test_empty_lines_between_all_rows_change_nothing(ending):
    rows = block(2, range(500)).replace("\n", ending)
    assert slope_of("t,v\n" + rows) == slope_of(f"t,v\n{rows}a,b,c\n1,2,3\n2,3,5\n", x="t", y="v") == (2, 500)
    with pytest.raises(lsqfit.DataError, match="several tables"):  # nor do they count as rows
        slope_of(f"{block(3, range(60))}\nNext\n\n{rows}")


@pytest.mark.parametrize(
    ("text", "x", "y"),
    [
        ("Time,Sample,Sample\nof day,Weight,Colour\n1,2,3\n2,4,3\n4,8,5\n", "of day", "Sample Weight"),
        (",0,1\na,1,2\nb,2,4\nc,4,8\n", "2", "3"),  # pandas, for columns without names
        ("t,v\n(1),(2)\n" + block(2), "t", "v"),  # the columns' own numbers
        ("t v\n1 2 ok\n2 4 ok\n4 8 ok\n", "t", "v"),  # the header lacks the note's name, and not the first
        ("id,t,v\na,1,2\nSubtotal East,9,9\nb,2,4\nc,4,8\n", "t", "v"),
        ("t,v\n" + block(2) + "Nothing more was measured\n" * 1000, "t", "v"),
        ("t,v\n" + block(2, [1, 2]) + "# waiting\n" * 1000 + block(2, [4]), "t", "v"),
        ("Nothing was measured yet\n" * 100_000 + "t,v\n" + block(2), "t", "v"),
    ],
    ids=range(8),
)
def test_rarer_lines_around_the_rows(text, x, y):
    assert slope_of(text, x=x, y=y) == (2, 3)


def test_a_comment_in_place_of_the_header_starts_a_table_if_x_starts_again():
    text = f"# t v\n{block(2, separator=' ')}# u w\n{block(3, separator=' ')}"
    assert [slope_of(text, table=number) for number in (1, 2)] == [(2, 3), (3, 3)]


def test_a_long_table_is_chosen_by_its_number():
    assert slope_of(f"p,q\n{block(3)}\nid,t,v\n{LONG}", table=2, errors="classical")[1] == 120_000


def test_a_table_is_found_below_hundreds_of_other_shapes():
    others = "".join(f"Part\n{','.join('a' * width)}\n{','.join('1' * width)}\n\n" for width in range(3, 120))
    assert slope_of(f"{others}t,v\n{block(2)}", x="t", y="v") == (2, 3)


def test_a_later_file_takes_the_decimal_mark_of_the_first():
    paths = [saved("x\ty\n1,5\t3\n2\t4\n", "a.txt"), saved("x\ty\n1,250\t2,500\n", "b.txt")]
    assert estimates(lsqfit.fit(paths)) == [0, 2]


def test_a_list_that_a_longer_table_turns_out_to_follow_stops_the_run():
    short = "".join(f"s{x},{x},1\n" for x in range(30_000))
    with pytest.raises(lsqfit.DataError, match=r"may be the one meant\. Give --table 2"):
        slope_of(f"id,p,q\n{short}\nt,v\n{block(2, range(100_000))}")
