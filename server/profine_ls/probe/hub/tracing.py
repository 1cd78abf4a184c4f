"""Tells any number of listeners of the calls, lines and returns that they want.

From Python 3.12 on it uses `sys.monitoring`, under which the code that nobody wants runs at full
speed. Before that, or if other tools have taken its places, it sets the trace function.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from threading import get_ident
from types import CodeType, FrameType
from typing import Any, Literal, NamedTuple

from ..frames import frames_from

Interest = Literal["calls", "lines", None]  # Lines come with their calls and returns.

_EVERY_THREAD, _NO_THREAD = 0, -1
_SPARE_TOOLS = (4, 3)  # Python gives the others to debuggers, coverage, profilers and optimizers.


class Listener:
    hears_everywhere = False  # If so, it also hears other threads and forked processes.
    thread = _NO_THREAD

    def interest_in(self, code: CodeType) -> Interest:
        raise NotImplementedError

    def on_call(self, frame: FrameType) -> None:
        """Handle a function that begins, or a generator that resumes."""

    def on_line(self, frame: FrameType) -> None:
        """Handle a line that is about to run."""

    def on_return(self, frame: FrameType, result: Any) -> None:
        """Handle a function that returns, yields or raises."""

    @property
    def is_listening(self) -> bool:
        return self.thread != _NO_THREAD

    def listen(self) -> list[FrameType]:
        """Start to listen. Return the running frames that it will hear return, outermost first."""
        self.thread = _EVERY_THREAD if self.hears_everywhere else get_ident()
        _listeners.insert(0, self)
        _reconnect()
        return [f for f in frames_from(sys._getframe()) if self.interest_in(f.f_code)][::-1]

    def stop_listening(self) -> None:
        if self.is_listening:
            self.thread = _NO_THREAD
            _listeners.remove(self)
            _reconnect()


class _Audience(NamedTuple):
    code: CodeType  # It is held, so that no other gets its id.
    of_calls: tuple[Listener, ...]
    of_lines: tuple[Listener, ...]


# The latest comes first, so it has heard a line before a named loop ends the step there.
_listeners: list[Listener] = []
_audiences: dict[int, _Audience] = {}


def is_active() -> bool:
    return bool(_listeners)


def reconsider(code: CodeType) -> None:
    """Ask the listeners about this code again, because one has lost its interest in it."""
    _audiences.pop(id(code), None)


def stop_all() -> None:
    for listener in list(_listeners):
        listener.stop_listening()


def _audience_of(code: CodeType) -> _Audience:
    interests = [(listener, listener.interest_in(code)) for listener in _listeners]
    audience = _audiences[id(code)] = _Audience(
        code,
        tuple(listener for listener, interest in interests if interest),
        tuple(listener for listener, interest in interests if interest == "lines"),
    )
    backend.watch(audience)
    return audience


def _tell_call(frame: FrameType, audience: _Audience) -> None:
    for listener in audience.of_calls:
        if not listener.thread or listener.thread == get_ident():
            listener.on_call(frame)


def _tell_line(frame: FrameType) -> bool:
    """Tell the listeners of a line, and return whether any still wants the lines of this code."""
    audience = _audiences.get(id(frame.f_code)) or _audience_of(frame.f_code)
    for listener in audience.of_lines:
        if not listener.thread or listener.thread == get_ident():
            listener.on_line(frame)
    return bool(audience.of_lines)


def _tell_return(frame: FrameType, result: Any) -> None:
    for listener in (_audiences.get(id(frame.f_code)) or _audience_of(frame.f_code)).of_calls:
        if not listener.thread or listener.thread == get_ident():
            listener.on_return(frame, result)


class _TraceFunction:
    def __init__(self) -> None:
        self.unwanted_calls = 0  # Each of them has cost a little time.

    def connect(self) -> None:
        for frame in frames_from(sys._getframe()):
            audience = _audience_of(frame.f_code)
            frame.f_trace = self._on_event if audience.of_calls else None
            frame.f_trace_lines = bool(audience.of_lines)
        everywhere = any(listener.hears_everywhere for listener in _listeners)
        threading.settrace(self._on_call if everywhere else None)
        sys.settrace(self._on_call if _listeners else None)

    def watch(self, audience: _Audience) -> None:
        """Do nothing, since each frame is chosen as it begins."""

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Remove the trace function for a time, since a large library then imports much faster."""
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(self._on_call if _listeners else None)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        audience = _audiences.get(id(frame.f_code)) or _audience_of(frame.f_code)
        if not audience.of_calls:
            self.unwanted_calls += 1
            if not _listeners:  # Only a thread itself can remove its trace function.
                sys.settrace(None)
            return None
        frame.f_trace_lines = bool(audience.of_lines)
        _tell_call(frame, audience)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, result: Any) -> None:
        if event == "line":
            if not _tell_line(frame):
                frame.f_trace_lines = False
        elif event == "return":
            _tell_return(frame, result)


class _Monitoring:
    unwanted_calls = 0

    def __init__(self, monitoring: Any, tool: int) -> None:
        self._monitoring, self._tool, events = monitoring, tool, monitoring.events
        self._everywhere = events.PY_START | events.PY_RESUME | events.PY_THROW | events.PY_UNWIND
        self._ends, self._lines = events.PY_RETURN | events.PY_YIELD, events.LINE
        self._watched: dict[int, CodeType] = {}
        monitoring.use_tool_id(tool, "profine")
        for event, callback in {
            events.PY_START: self._on_call,
            events.PY_RESUME: self._on_call,
            events.PY_THROW: self._on_throw,
            events.LINE: self._on_line,
            events.PY_RETURN: self._on_return,
            events.PY_YIELD: self._on_return,
            events.PY_UNWIND: self._on_unwind,
        }.items():
            monitoring.register_callback(tool, event, callback)

    def connect(self) -> None:
        while self._watched:
            self._monitoring.set_local_events(self._tool, self._watched.popitem()[1], 0)
        for frame in frames_from(sys._getframe()):
            _audience_of(frame.f_code)
        self._monitoring.set_events(self._tool, self._everywhere if _listeners else 0)
        self._monitoring.restart_events()

    def watch(self, audience: _Audience) -> None:
        if audience.of_calls:
            self._watched[id(audience.code)] = audience.code
            events = self._ends | (self._lines if audience.of_lines else 0)
            self._monitoring.set_local_events(self._tool, audience.code, events)

    def paused(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def _on_call(self, code: CodeType, _: int) -> Any:
        audience = _audiences.get(id(code)) or _audience_of(code)
        _tell_call(sys._getframe(1), audience)
        return None if audience.of_calls else self._monitoring.DISABLE

    def _on_throw(self, code: CodeType, *_: object) -> None:
        _tell_call(sys._getframe(1), _audiences.get(id(code)) or _audience_of(code))

    def _on_line(self, code: CodeType, _: int) -> Any:
        return None if _tell_line(sys._getframe(1)) else self._monitoring.DISABLE

    def _on_return(self, code: CodeType, _: int, result: Any) -> None:
        _tell_return(sys._getframe(1), result)

    def _on_unwind(self, *_: object) -> None:
        _tell_return(sys._getframe(1), None)


def _choose_backend() -> _TraceFunction | _Monitoring:
    monitoring = getattr(sys, "monitoring", None)
    free = [tool for tool in _SPARE_TOOLS if monitoring and monitoring.get_tool(tool) is None]
    return _Monitoring(monitoring, free[0]) if free else _TraceFunction()


def _reconnect() -> None:
    _audiences.clear()
    backend.connect()


def _leave_to_the_parent() -> None:
    for listener in list(_listeners):
        if not listener.hears_everywhere:
            listener.stop_listening()


backend = _choose_backend()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_the_parent)
