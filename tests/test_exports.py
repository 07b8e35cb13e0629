"""Made-up files in the layouts that instruments, agencies and databases write. Each holds the same five points."""

import pytest

import lsqfit
from tests.support import estimates, saved

X, Y = [1.5, 2.5, 4, 5.25, 7], [-3.25, 5.5, 18.75, 10.5, 40]
EXPECTED = estimates(lsqfit.fit(x=X, y=Y))


def rows(pattern, decimal="."):
    """{n} counts the rows from 1."""
    points = ({"x": str(x).replace(".", decimal), "y": str(y).replace(".", decimal)} for x, y in zip(X, Y, strict=True))
    return "".join(pattern.format(n=n, **point) + "\n" for n, point in enumerate(points, 1))


TABS, COMMAS, SPACED = rows("{x}\t{y}"), rows("{x},{y}"), rows("{x:>8}{y:>8}")

# The file, and the names of x and y; none if it needs no options.
EXPORTS = {
    "settings of numbers above a header": ("0,3,1\n5\nt,v\n" + COMMAS, ""),
    "settings as wide as the rows": ("7,9\nt,v\n" + COMMAS, ""),
    "counts and scale factors": (
        "12, 1001\nLee, Kim\n1, 1\n2020, 1, 5, 2020, 2, 6\n1, 1\n-9, -9\nt, v\n" + COMMAS,
        "t v",
    ),
    "settings, then a mark": (
        "Data from lamp.txt Node\n\nDate: Mon Jan 05 10:11:12 CET 2026\nUser: kim\nTrigger mode: 0\n"
        "Scans to average: 10\nBoxcar width: 2\nPixels in Spectrum: 5\n>>>>>Begin Data<<<<<\n"
        + TABS
        + ">>>>>End Data<<<<<\n",
        "",
    ),
    "settings directly above bare rows": ("Gain: 5\nRange: 10\nPoints: 5\n" + SPACED, ""),
    "settings with tabs, and more below": (
        "TITLE\tlamp\nDATE\t26/01/05\nXUNITS\tNANOMETERS\nFIRSTX\t1.5\nLASTX\t7\nNPOINTS\t5\nXYDATA\n"
        + TABS
        + "\n##### Extended\n[Comments]\nName\tlamp\nBandwidth\t2 nm\nSpeed\t400 nm/min\nCycles\t1\n",
        "",
    ),
    "sections in brackets": (
        "[Header]\nVersion,5.9\nOutput Date,1/5/2026\n\n"
        "[Peak Table]\n# of Peaks,2\nPeak#,R.Time,Area\n1,2.5,900\n2,4,80\n\n"
        "[Trace]\nInterval(msec),500\n# of Points,5\nUnits,mV\nTime (min),Intensity\n" + COMMAS,
        "Time (min)|Intensity",
    ),
    "a mark under the header": ("t\tv\n[Data]\n" + TABS, "t v"),
    "units and a mark": ("t;v\ns;mm\n*** end of header ***\n" + rows("{x};{y}", ","), "t v"),
    "a row of widths": ("# gauge\nsite\tday\tt\tv\n5s\t10d\t8n\t8n\n" + rows("AB\t2026-01-0{n}\t{x}\t{y}"), "t v"),
    "numbered columns": ("t,v\n(1),(2)\n" + COMMAS, ""),
    "a logger's four rows": (
        '"TOA5","mast","CR1","123","OS.9","a.CR1","99","Hourly"\n"STAMP","REC","t","v"\n"TS","RN","Volts","Deg C"\n'
        '"","","Avg","Smp"\n' + rows('"2026-01-05 0{n}:00:00",{n},{x},{y}'),
        "t v",
    ),
    "a header wider than its rows": ("X\tt\tv\tComment\n" + rows("\t{x}\t{y}"), "t v"),
    "a spaced header wider than its rows": ("       t       v   flag\n" + SPACED, "t v"),
    "settings at the end of the units": (
        "X,CH1,Start,Increment,\nSequence,VOLT,-1e-3,1e-5\n" + rows("{x},{y},"),
        "X CH1",
    ),
    "a narrower row of units": (
        "Hill\nLocation 5078E 1767N, Lat 51.4 Lon -0.4, 25m amsl\nA # marks a sensor, and * an estimate.\n"
        "  yyyy  mm       t       v\n              degC   hours\n"
        + rows("  2026  {n:2}{x:>8}{y:>8}").rstrip()
        + "  Provisional\n",
        "t v",
    ),
    "a note on every row": ("t v\n" + rows("{x} {y} checked twice"), "t v"),
    "a note after a comma": ("t,v\n" + COMMAS.replace("5.5\n", "5.5,redone\n"), ""),
    "names and units in comments": ("#YY  MM t    v\n#yr  mo m/s  degC\n" + rows("2026 0{n} {x} {y}"), "t v"),
    "names far up in the comments": ("# t v\n# written by a program, version 2\n# on a Monday\n" + SPACED, "t v"),
    "names after a keyword": ("#! FIELDS t v\n#! SET min_t 0\n" + SPACED, "t v"),
    "names after a letter": ("#S 1  ascan  th 1 7 4 1\n#N 2\n#L two theta  v\n" + SPACED, "two theta|v"),
    "names after ITEM": (
        "ITEM: TIMESTEP\n0\nITEM: BOX\n0 9\n0 9\n0 9\nITEM: ATOMS id t v\n" + rows("{n} {x} {y}"),
        "t v",
    ),
    "fields and an end mark": ("/begin_header\n/missing=-9\n/fields=t,v\n/units=m,degC\n/end_header\n" + COMMAS, "t v"),
    "names in a quoted line": ('"Sweep"\n0,3,0,1\n5\n"  Freq (Hz)   Amp (V)"\n' + COMMAS, "Freq (Hz)|Amp (V)"),
    "plotting commands": (
        '@ title "Size"\n@TYPE xy\n@ view 0.15, 0.15, 0.75, 0.85\n@ legend 0.7, 0.8\n' + SPACED + "&\n",
        "",
    ),
    "labelled records": ("##TITLE= LAMP\n##NPOINTS= 5\n##XYPOINTS= (XY..XY)\n" + rows("{x}, {y}") + "##END=\n", ""),
    "a log with timings": (
        "units lj\nrun 700\nMemory (min/avg/max) = 2.5 | 2.5 | 2.5 Mbytes\nStep Temp\n"
        + SPACED
        + "Loop time of 2.0 on 1 procs\n\nPart | min | max\n----------------\nPair | 1.5 | 1.5\nComm | 0.1 | 0.2\n",
        "Step Temp",
    ),
    "a place, then its series": ("latitude,longitude,zone\n52.5,13.4,GMT\n\nt,v\n" + COMMAS, ""),
    "a place directly above its series": (
        "Source,ID,Lat,Lon,Zone\nSat,123,39.7,-105.1,-7\nYear,t,v\n" + rows("2026,{x},{y}"),
        "t v",
    ),
    "titles padded with commas": (
        '"Source","Bank",\n\n"Updated","2026-01-05",\n\n"Land","t","v",\n' + rows('"L{n}","{x}","{y}",'),
        "",
    ),
    "a sheet saved with padding": (
        "Run 7,,\nOperator,Kim,\nGain,5,\n,,\nid,t,v\n" + rows("s{n},{x},{y}") + ",,\nChecked,,\n",
        "t v",
    ),
    "names that hold numbers": ("Channel 1;Channel 2\n" + rows("{x};{y}", ","), ""),
    "a name that starts with a digit": ("2theta,I 1\n" + COMMAS, ""),
    "doses as names": ("time,0.1,10\n" + rows("{x},{y},{n}"), "time|0.1"),
    "doses with units as names": ("time,1 mM,10 mM\n" + rows("{x},{y},{n}"), "time|1 mM"),
    "a name of two lines": ('"t\n(s)","v\n(m)"\n' + COMMAS, "t (s)|v (m)"),
    "aligned names of several words": (
        " Day no  Mean wind Peak gust\n" + rows("{n:>7}{x:>11}{y:>10}"),
        "Mean wind|Peak gust",
    ),
    "aligned labels of several words": (
        "Town           t       v\n" + rows("New Town{x:>8}{y:>8}").replace("New Town", "Oslo    ", 2),
        "t v",
    ),
    "rules around the header": (
        "=" * 16 + "\n       t       v\n       s      mm\n" + "-" * 16 + "\n" + SPACED + "-" * 16 + "\n",
        "",
    ),
    "markdown among prose": (
        "# Results\n\nWe ran 5 trials.\n\n| t | v |\n|:-|-:|\n" + rows("| {x} | {y} |") + "\nAll 5 went well.\n",
        "",
    ),
    "psql": ("   t   |   v\n-------+-------\n" + rows("{x:>6} |{y:>6}") + "(5 rows)\n", ""),
    "mysql": (
        "+---+---+\n| t | v |\n+---+---+\n" + rows("| {x} | {y} |") + "+---+---+\n5 rows in set (0.01 sec)\n",
        "",
    ),
    "a drawn box with types": (
        "┌────────┬────────┐\n│   t    │   v    │\n│ double │ double │\n├────────┼────────┤\n"
        + rows("│ {x} │ {y} │")
        + "└────────┴────────┘\n",
        "t v",
    ),
    "a unit in every cell": ("t,v\n" + rows("{x} s,{y} mm"), ""),
    "units between spaces": ("t v\n" + rows("{x} s {y} mm"), ""),
    "a unit of one's own": ("t;v\n" + rows("{x};{y} widgets", ","), ""),
    "accountants' negatives": ("t,v\n" + rows("{x},${y}").replace("$-3.25", "($3.25)"), ""),
    "full-width digits": ("t,v\n" + COMMAS.translate(str.maketrans("0123456789.-", "０１２３４５６７８９．－")), ""),
    "a total at the top": ("land,t,v\nTotal,20.25,71.5\n" + rows("L{n},{x},{y}"), ""),
    "statistics below": ("t,v\n" + COMMAS + "\nMean,14.3\nSD,16.4\n", ""),
    "a title with commas": ("Spectrum of a lamp, taken on Monday, by Kim\n" + COMMAS, ""),
    "a header on each page": ("Report\nt v\n" + SPACED.replace("\n       4", "\n\fReport\nt v\n       4"), ""),
    "a method under the rows": (
        "Lamp,,\nt,v,\n"
        + rows("{x},{y},")
        + "\nLamp\nCollection Time: 1/5/2026 10:11:12\nStart (nm)  7.0\nStop (nm)  1.5\n",
        "",
    ),
    "units of pure numbers": ("day,t,v\nUTC,degree_C,1\n" + rows("2026-01-0{n},{x},{y}"), "t v"),
    "numbers as names, above units": ("x-axis,A,7\nsecond,Volt,Volt\n" + rows("{x},{y},{n}"), "x-axis A"),
    "settings in the first column": (
        "Title,t,v\nUnits,%,%\nKind,Daily,Daily\n\nID,F1,F2\n" + rows("2026-01-0{n},{x},{y}"),
        "t v",
    ),
    "numbered footnotes": ("year,t,v\n" + rows("202{n},{x},{y}") + "\nFootnotes:\n1,Final\n2,Since 2021\n", "t v"),
    "names between bars, over spaces": ("|     t |     v |\n|   deg |   mag |\n" + SPACED, "t v"),
    "one note on counted rows": ("n t v\n" + rows("{n} {x} {y} ok"), "t v"),
    "letters as notes": ("t v\n" + rows("{x} {y} A").replace(" A", "", 3), ""),
    "a fence": ("```csv\nid,t,v\n" + rows("s{n},{x},{y}") + "```\n", ""),
    "a minus sign at the end": ("t,v\n" + COMMAS.replace("-3.25", "3.25-"), ""),
    "an end-of-file mark": ("t,v\n" + COMMAS + "\x1a", ""),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_the_table_is_found(export):
    text, names = EXPORTS[export]
    columns = dict(zip("xy", names.split("|" if "|" in names else None), strict=False))
    fit = lsqfit.fit(saved(text), **columns)
    assert (estimates(fit), fit.n, fit.dropped) == (EXPECTED, 5, 0)
