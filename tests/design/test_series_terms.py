"""The terms ar1(time | g) and unstructured(time | g), from a formula to a frame."""

import pytest
from numpy.testing import assert_array_equal

import tercet as tc
from tercet.design.build_frame import build_frame, new_rows

DATA = {
    "y": [1.5, 2.5, 2.0, 4.5, 3.0, 5.5],
    "x": [0.1, 0.7, 0.4, 0.9, 0.2, 0.3],
    "day": [0, 7, 21, 0, 7, 14],
    "pig": ["10", "10", "10", "02", "02", "02"],
    "pen": list("aabbbb"),
}


def frame_of(right, **changes):
    return build_frame(f"y ~ {right}", tc.read_table(DATA | changes))


@pytest.mark.parametrize("time", ["day", "day + 0", "0 + day", "day - 1", "-1 + day", "(day)"])
@pytest.mark.parametrize("structure", ["ar1", "unstructured"])
def test_a_series_and_its_spellings(structure, time):
    frame = frame_of(f"x + {structure}({time} | pig)")
    (series,) = frame.series
    assert (series.name, series.structure) == (f"{structure}(day|pig)", structure)
    assert_array_equal(series.time.values, [DATA["day"]])
    assert series.grouping.levels == ("02", "10")
    assert_array_equal(series.grouping.codes, [1, 1, 1, 0, 0, 0])
    assert frame.fixed.column_names == ("Intercept", "x")
    assert frame.columns == ("y", "x", "day", "pig")
    assert not frame.groups


@pytest.mark.parametrize("time", ["day/7", "0 + day/7", "I(day/7 + 0*x)"])
def test_a_time_may_be_arithmetic(time):
    (series,) = frame_of(f"ar1({time} | pig)").series
    assert_array_equal(series.time.values, [[0, 1, 3, 0, 1, 2]])


def test_times_may_be_levels_and_groups_may_be_combinations():
    (series,) = frame_of("day + unstructured(factor(day) + 0 | pen:pig)").series
    assert series.name == "unstructured(factor(day)|pen:pig)"
    assert series.time.levels == ("0", "7", "14", "21")
    assert series.grouping.levels == ("a:10", "b:02", "b:10")


def test_a_series_stands_beside_group_terms_and_counts_once():
    frame = frame_of("(1|pig) + ar1(day|pig) + ar1(day + 0|pig)")
    assert [term.name for term in frame.groups + frame.series] == ["(1|pig)", "ar1(day|pig)"]


def test_the_dot_keeps_the_time_and_leaves_out_the_grouping():
    names = frame_of(". + ar1(day | pig)").fixed.column_names
    assert names == ("Intercept", "x", "day", "pen[b]")


def test_rows_with_no_time_or_no_group_are_dropped():
    frame = frame_of("x + ar1(day | pen)", day=[0, None, 21, 0, 7, 14], pen=[*"aabbb", None])
    assert_array_equal(frame.rows, [0, 2, 3, 4])
    assert_array_equal(frame.series[0].time.values, [[0, 21, 0, 7]])
    assert frame.notes == ("2 of 6 rows were dropped for missing values in day (1) and pen (1).",)


def test_new_rows_need_no_times_and_no_groups():
    new = new_rows(frame_of("x + ar1(day | pig)"), tc.read_table({"x": [2.0]}))
    assert_array_equal(new.matrix, [[1], [2]])


def test_dates_must_become_numbers_or_levels():
    dates = ["28/02/2024", "1/03/2024", "13/03/2024"] * 2
    with pytest.raises(tc.InputError, match=r"add a column of numbers, such as days since"):
        frame_of("ar1(day | pig)", day=dates)
    (series,) = frame_of("unstructured(factor(day) | pig)", day=dates).series
    assert series.time.levels == ("2024-02-28", "2024-03-01", "2024-03-13")


def test_columns_may_have_the_names_of_structures():
    columns = {"ar1": DATA["x"], "us": DATA["day"], "us(x)": DATA["x"]}
    assert len(frame_of("ar1 + us + `us(x)`", **columns).fixed.terms) == 3


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("ar1(day)", "as in ar1(day | mouse)"),
        ("ar1()", "needs one time, a | and one grouping"),
        ("ar1(day, pig)", "needs one time, a | and one grouping"),
        ("ar1(day | pig | pen)", "needs one time, a | and one grouping"),
        ("ar1(day | pig, p = 2)", "needs one time, a | and one grouping"),
        ("ar1(1 | pig)", "the column of times before the |"),
        ("ar1(day | 1)", "the column of groups after"),
        ("ar1(day || pig)", "takes | in place of ||"),
        ("ar1(day + x | pig)", "several times"),
        ("ar1(0 + day:pen | pig)", "several times"),
        ("ar1(poly(day, 2) | pig)", "several times"),
        ("ar1(day | pen/pig)", "write ar1(day | pen:pig)"),
        ("ar1(day | pen + pig)", "several groupings"),
        ("ar1(y | pig)", "cannot also predict itself"),
        ("ar1(Day | Pig)", "y ~ ar1(day | pig)"),
        ("ar1('day' | pig)", "y ~ ar1(day | pig)"),
        ("x:ar1(day | pig)", "can only be added"),
        ("x - ar1(day | pig)", "can only be added"),
        ("x*(pen + ar1(day | pig))", "Move the offset, smooth, series or group term out"),
        ("(ar1(day | pig) | pen)", "cannot hold an offset, a series"),
        ("log(ar1(day | pig))", "as a term of its own"),
        ("us(day + 0 | pig)", "Write unstructured(time | g)"),
        ("corSymm(form = ~ day | pig)", "Write unstructured(time | g)"),
        ("AR1(day | pig)", "AR1() is not supported. Write ar1(time | g)"),
        ("corARMA(form = ~ day | pig, p = 2)", "not supported. Write ar1(time | g)"),
        ("te(day, x)", "te() is not supported. For a surface, use ns(x, 3) * ns(z, 3)"),
        ("corAR1(form = ~ day | pig)", "Write ar1(time | g)"),
        ("unstructed(day | pig)", "Did you mean unstructured()?"),
    ],
)
def test_mistakes_are_explained(right, message):
    with pytest.raises(tc.InputError) as error:
        frame_of(right)
    assert message in str(error.value)


@pytest.mark.parametrize("test", [tc.ttest, tc.anova, tc.ranktest])
def test_comparisons_of_samples_refuse_a_series(test):
    with pytest.raises(tc.InputError, match="takes one grouping"):
        test("y ~ pen + ar1(day | pig)", DATA)
