"""`Clock.positions` and `Clock.after` as formulas, in which dates are Unix seconds."""

from layerwright import ops
from layerwright.data.timeline import DAY, Clock
from layerwright.ops import Expr

_DAYS_A_MONTH = 365.2425 / 12
_MARCH_OF_YEAR_0 = 719_468
"""In days before 1970."""


def position(clock: Clock, time: Expr) -> Expr:
    if clock.unit == "month":
        return _month_of(_day_of(time))
    return _working_days(clock, _day_of(time), 5) if clock.unit == "weekday" else time


def after(clock: Clock, time: Expr, steps: Expr) -> Expr:
    if clock.unit in ("number", "second"):
        return time + steps * clock.step
    day, units = _day_of(time), ops.nearest(steps * clock.step)
    if clock.unit == "weekday":
        worked = _working_days(clock, day, 4) + units
        later = worked + 2 * _quotient(worked, 5) + _first_working_day(clock)
    else:
        month = _month_of(day)
        first, last = _first_day(month + units), _first_day(month + units + 1) - 1
        at_end = ops.equal(day + 1, _first_day(month + 1))
        later = ops.where(at_end, last, ops.minimum(first + day - _first_day(month), last))
    return time + (later - day) * DAY


def _quotient(whole: Expr, divisor: int) -> Expr:
    """Rounds down. No whole number comes near a tie, so rounding errors can't matter."""
    return ops.nearest((whole + 0.5) / divisor - 0.5)


def _day_of(time: Expr) -> Expr:
    day = ops.nearest(time / DAY)
    return ops.where(day * DAY > time, day - 1, day)


def _first_working_day(clock: Clock) -> int:
    """Of 1970, which began on a Thursday."""
    return 4 if clock.week.startswith("Mon") else 3


def _working_days(clock: Clock, day: Expr, weekend: int) -> Expr:
    """A weekend counts as the day of its week with the number `weekend`."""
    since = day - _first_working_day(clock)
    weeks = _quotient(since, 7)
    return 5 * weeks + ops.minimum(since - 7 * weeks, weekend)


def _first_day(month: Expr) -> Expr:
    """Months count from January 1970. In years that begin with March, the leap day comes last."""
    since_march = month + (12 * 1970 - 2)
    year = _quotient(since_march, 12)
    leap_days = _quotient(year, 4) - _quotient(year, 100) + _quotient(year, 400)
    return 365 * year + leap_days + _quotient(153 * (since_march - 12 * year) + 2, 5) - _MARCH_OF_YEAR_0


def _month_of(day: Expr) -> Expr:
    nearest_start = ops.nearest(day / _DAYS_A_MONTH)
    return ops.where(day < _first_day(nearest_start), nearest_start - 1, nearest_start)
