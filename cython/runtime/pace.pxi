# Whether threads pay for a short call depends on how far apart the cores are and on what else runs, and
# both can change. So now and then a few calls are made the other way, and the quicker way is kept.

cdef enum:
    TRIAL_CALLS = 8
    LEAST_CALLS_BETWEEN_TRIALS = 32
    MOST_CALLS_BETWEEN_TRIALS = 2048

cdef double SHORT_CALL_SECONDS = 0.002  # longer ones hardly lose, and a trial would be felt


cdef struct Pace:
    bint is_alone
    bint is_trial
    int calls_left
    int interval
    double quickest  # of the last TRIAL_CALLS of this stretch
    double to_beat


cdef inline Pace first_pace() noexcept:
    return Pace(False, False, LEAST_CALLS_BETWEEN_TRIALS, LEAST_CALLS_BETWEEN_TRIALS, INFINITY, INFINITY)


cdef void note_call(Pace* pace, double seconds) noexcept:
    pace.calls_left -= 1
    if pace.calls_left < TRIAL_CALLS:
        pace.quickest = min(pace.quickest, seconds)
    if pace.calls_left:
        return
    if pace.is_trial:
        is_clear = pace.quickest > 1.25 * pace.to_beat and pace.is_alone
        pace.interval = min(4 * pace.interval, MOST_CALLS_BETWEEN_TRIALS // (1 if is_clear else 8))
        pace.is_alone, pace.is_trial = pace.is_alone == (pace.quickest < pace.to_beat), False
    elif pace.is_alone or pace.quickest < SHORT_CALL_SECONDS:
        pace.is_alone, pace.is_trial, pace.to_beat = not pace.is_alone, True, pace.quickest
    pace.calls_left, pace.quickest = TRIAL_CALLS if pace.is_trial else pace.interval, INFINITY
