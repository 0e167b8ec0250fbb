# Worker threads, for the lanes of a parallel section.
#
# Whoever is free takes an open lane, starting with its own, so the caller never waits for a worker
# that has not begun. A worker spins briefly between sections, and then sleeps.

cdef enum:
    TEAM_MAX_SIZE = 64
    SPINS_BETWEEN_YIELDS = 256

MAX_THREADS = TEAM_MAX_SIZE
cdef double SECONDS_AWAKE = 0.001


cdef struct Member:
    Team* team
    PyThread_type_lock alarm  # held, except to wake the member
    int is_asleep
    int is_open               # the lane with this member's number waits to be taken
    Py_ssize_t position       # that lane's steps
    Py_ssize_t end
    Outcome outcome
    char padding[64]          # members share no cache line


cdef struct Team:
    const Step* steps
    const uintptr_t* regions
    int size                  # the caller is member 0
    int is_dismissed
    int references
    int section               # counts up
    char padding[64]
    int unfinished
    Member members[TEAM_MAX_SIZE]


cdef void _take_lanes(Team* team, int own) noexcept nogil:
    cdef Member* lane
    cdef Run run
    cdef int i
    for i in range(team.size):
        lane = &team.members[(own + i) % team.size]
        if platform.shared_load(&lane.is_open) and platform.shared_exchange(&lane.is_open, False):
            run = Run(team.steps, team.regions, NULL, 0, NULL, 0, 0)
            lane.outcome = run_steps(&run, &lane.position, lane.end)
            platform.shared_add(&team.unfinished, -1)


cdef inline bint _spin(unsigned int* spins) noexcept nogil:
    """Says whether it yielded, which lets the others run where threads outnumber cores."""
    spins[0] += 1
    if spins[0] % SPINS_BETWEEN_YIELDS:
        platform.spin_pause()
        return False
    platform.yield_thread()
    return True


cdef void _await_section(Member* member, int seen) noexcept nogil:
    cdef double bedtime = 0
    cdef unsigned int spins = 0
    while platform.shared_load(&member.team.section) == seen:
        if not _spin(&spins):
            continue
        if bedtime == 0:
            bedtime = platform.seconds_now() + SECONDS_AWAKE
        elif platform.seconds_now() > bedtime:
            platform.shared_exchange(&member.is_asleep, True)
            # Whoever clears the flag first decides: if that was the caller, it rings, and the ring must be taken.
            if (platform.shared_load(&member.team.section) == seen
                    or not platform.shared_exchange(&member.is_asleep, False)):
                PyThread_acquire_lock(member.alarm, WAIT_LOCK)


cdef void _leave(Team* team) noexcept nogil:
    cdef int i
    if platform.shared_add(&team.references, -1) == 0:
        for i in range(team.size):
            if team.members[i].alarm:
                PyThread_free_lock(team.members[i].alarm)
        free(team)


cdef void _work(void* argument) noexcept nogil:
    cdef Member* member = <Member*>argument
    cdef Team* team = member.team
    cdef int seen = platform.shared_load(&team.section)
    while not platform.shared_load(&team.is_dismissed):
        _take_lanes(team, member - team.members)
        _await_section(member, seen)
        seen = platform.shared_load(&team.section)
    _leave(team)


cdef void _announce(Team* team) noexcept nogil:
    cdef int i
    platform.shared_add(&team.section, 1)
    for i in range(1, team.size):
        if platform.shared_load(&team.members[i].is_asleep) and platform.shared_exchange(&team.members[i].is_asleep, 0):
            PyThread_release_lock(team.members[i].alarm)


cdef Team* assemble_team(int size) except NULL:
    """If a thread cannot be started, the others take its lanes."""
    cdef Team* team = <Team*>calloc(1, sizeof(Team))
    cdef int i
    if not team:
        raise MemoryError
    team.size, team.references = size, 1
    for i in range(1, size):
        team.members[i].team, team.members[i].alarm = team, PyThread_allocate_lock()
        if team.members[i].alarm:
            PyThread_acquire_lock(team.members[i].alarm, WAIT_LOCK)
            platform.shared_add(&team.references, 1)
            if <long>PyThread_start_new_thread(_work, &team.members[i]) == -1:
                platform.shared_add(&team.references, -1)
    return team


cdef void dismiss_team(Team* team) noexcept nogil:
    platform.shared_exchange(&team.is_dismissed, True)
    _announce(team)
    _leave(team)


cdef Outcome run_lanes(Run* run, Py_ssize_t* position) noexcept nogil:
    """From a section's first step to just past its last, or to a step that failed."""
    cdef Team* team = run.team
    cdef Py_ssize_t count = run.steps[position[0]].first, i
    cdef unsigned int spins = 0
    position[0] += 1
    if count > team.size:
        return DONE
    team.steps, team.regions = run.steps, run.regions
    platform.shared_exchange(&team.unfinished, count)
    for i in range(count):
        team.members[i].position = position[0] + 1
        team.members[i].end = position[0] = position[0] + 1 + run.steps[position[0]].first
        platform.shared_exchange(&team.members[i].is_open, True)
    _announce(team)
    _take_lanes(team, 0)
    while platform.shared_load(&team.unfinished):
        _spin(&spins)
    for i in range(count):
        if team.members[i].outcome != DONE:
            position[0] = team.members[i].position
            return team.members[i].outcome
    return DONE
