"""The progress line's estimate of the time left."""

from dataclasses import replace

import pytest

from nodegen.publish import schedule
from nodegen.publish.book import PACKAGE, PROFILES, Book


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("chapter", Book(PACKAGE.parent).listed_chapters(), ids=lambda c: c.name)
def test_the_usual_time_is_shown_only_for_the_usual_parameters(chapter, profile):
    def first_line(job):
        return schedule._status([schedule.Execution(job)], workers=1)

    usual = chapter.job(profile)
    assert first_line(usual).startswith("About")
    for name in usual.settings:
        changed = replace(usual, values={**usual.values, name: "another value"})
        assert "About" not in first_line(changed), name
