"""What one command leaves loaded for the next is closed exactly once, and in time."""

import pytest

from profine_ls.standby import Standby, Waiting


def waiting_in(standby, closed, seconds=600, is_in_the_way=False):
    waiting = Waiting("same", None, lambda: closed.append(1), "", seconds, lambda: is_in_the_way)
    standby.keep(waiting)
    return waiting


@pytest.mark.parametrize("cause", [{"seconds": 0}, {"is_in_the_way": True}])
def test_it_ends_when_it_is_idle_or_in_the_way(cause):
    standby, closed = Standby(), []
    assert waiting_in(standby, closed, **cause).ended.wait(30)
    assert (closed, standby.take("same")) == ([1], None)


def test_only_an_equal_command_takes_it_and_then_owns_it():
    standby, closed = Standby(), []
    waiting = waiting_in(standby, closed)
    assert (standby.take("other"), standby.take("same")) == (None, waiting)
    standby.stop()
    assert closed == []


def test_an_old_stop_button_spares_what_waits_now():
    standby, closed = Standby(), []
    old, new = waiting_in(standby, closed), waiting_in(standby, closed)
    standby.stop(only=old)
    assert (closed, standby.waiting) == ([1], new)
    standby.stop()
