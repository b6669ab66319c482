"""The reader's options, as the function, the command and the chapter take them."""

import inspect

import numpy as np
import pandas as pd
import pytest

from nodegen import InputError
from nodegen.chapters import SETTINGS, reading_options
from nodegen.tables import options, read_table

YEARS = pd.DataFrame({"year": np.arange(1900, 2000), "level": np.sin(np.arange(100))})


def test_every_keyword_of_read_table_is_an_option_and_is_described():
    keywords = set(inspect.signature(read_table).parameters) - {"file"}
    assert keywords == {*options.ROLES, *options.ANSWERS}
    assert all(f"{name}: " in read_table.__doc__ for name in keywords)


@pytest.mark.parametrize("name", sorted(set(options.ANSWERS) - {"sheet"}))
def test_a_bad_answer_is_refused_by_its_name(name):
    with pytest.raises(InputError, match=f"^{name} must be"):
        read_table(YEARS, time="year", values="level", **{name: [None]})


def test_the_chapter_takes_the_options_that_errors_name(tmp_path):
    given = {"time": "auto", "missing": ["-9"], "decimal": "auto", "group": ""}
    more = "--missing=-x --decimal comma --sheet 'Site A' --header 0"
    assert reading_options(given | {"reading": more}) == {
        "time": "auto",
        "missing": ["-9", "-x"],
        "decimal": "comma",
        "sheet": "Site A",
        "header": 0,
    }
    assert given["missing"] == ["-9"]
    for bad in ("--header", "--header x", "--sheet 'A", "--s 1", "--help", "3"):
        with pytest.raises(InputError, match="reading"):
            reading_options({"reading": bad})
    YEARS.to_csv(file := tmp_path / "years.csv")
    chosen = {"file": str(file), "time": "year", "values": ["level"]}
    SETTINGS["your_model"].checked(chosen | {"reading": "--skip-lines 60-"})
    with pytest.raises(InputError, match="Too few rows"):
        SETTINGS["your_model"].checked(chosen | {"reading": "--skip-lines 9-"})
