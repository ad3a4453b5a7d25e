"""Pages take turns to draw themselves again."""

from shredder_core.dashboard.polling import REFRESH_SECONDS, RedrawTurns


def test_a_second_page_waits_until_the_first_is_drawn():
    turns = RedrawTurns(lambda: 0)
    assert turns.take("first")
    assert not turns.take("second")
    turns.give_back("second")
    assert not turns.take("second")
    turns.give_back("first")
    assert turns.take("second")


def test_a_closed_tab_does_not_keep_its_turn():
    now = [0]
    turns = RedrawTurns(lambda: now[0])
    turns.take("closed")
    now[0] += REFRESH_SECONDS
    assert turns.take("open")


def test_a_page_that_always_asks_first_cannot_keep_another_waiting():
    now = 0
    turns = RedrawTurns(lambda: now)
    eager, unlucky = object(), object()
    while turns.take(eager):
        assert not turns.take(unlucky)
        turns.give_back(eager)
        now += 1
        assert now < 6
    assert turns.take(unlucky)
