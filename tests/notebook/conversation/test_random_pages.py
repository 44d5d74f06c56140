"""Random edits of a page: each prompt follows the turns above it, and a second Run All asks nothing."""

import pytest

from editing import SET_UP, Person

ACTIONS = 25


@pytest.mark.parametrize("seed", range(4))
def test_the_model_is_sent_the_page_above_the_cell(open_page, model, colleague, seed):
    def open_copy(path, home):
        return open_page(path=path, **(colleague(home) if home else person.page.variables))

    person = Person(open_page(SET_UP), model, seed, open_copy)
    for _ in range(ACTIONS):
        person.act()
    person.run_all()
