from contextvars import ContextVar
from threading import Event

stop_events: ContextVar[tuple[Event, ...]]

def check_stop_events() -> None: ...
