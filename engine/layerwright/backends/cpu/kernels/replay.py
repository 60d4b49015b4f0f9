"""Replays a program on a team of threads.

Threads wait for tasks to be done, never for each other, and any thread may take any task: a thread that the system has
set aside holds up nothing but the task in its hands. Which thread runs a task has no effect on the result.
"""

from layerwright.backends.cpu.kernels import format as f
from layerwright.backends.cpu.kernels.intrinsics import (
    Pointer,
    atomic_add,
    atomic_load,
    call_kernel,
    call_system,
    compare_and_swap,
    helper,
    int32s,
    int64s,
    pause,
    shifted,
    swap_float_mode,
)

_FLUSH_DENORMALS = 0x9FC0
_SPINS, _YIELDS = 400, 600


@helper
def _run_task(run: Pointer, frame: Pointer, task: int) -> None:
    code, row = int64s(run[f.CODE]), shifted(int64s(run[f.TASKS]), task * f.TASK_WIDTH)
    variables = shifted(frame, f.MOST_ADDRESSES)
    for i in range(f.TASK_VARIABLES):
        variables[f.FIRST_TASK_VARIABLE + i] = row[2 + i]
    at, end = row[0], row[1]
    while at < end:
        if code[at] == f.LOOP:
            counter = code[at + 1]
            variables[counter] += 1
            if variables[counter] < code[at + 2] + variables[code[at + 4]]:
                at -= code[at + 3]
            else:
                variables[counter] = 0
                at += 5
        else:
            terms, numbers = at + 4 + 2 * code[at + 2], at + code[at + 3]
            for i in range(code[at + 2]):
                frame[i] = code[at + 4 + 2 * i] + variables[code[at + 5 + 2 * i]]
            while terms < numbers:
                frame[code[terms]] += variables[code[terms + 1]] * code[terms + 2]
                terms += 3
            if code[at] == f.READ:
                variables[f.FOUND] = int32s(frame[0])[0] // code[numbers]
            else:
                call_kernel(code[at], frame, shifted(code, numbers))
            at += code[at + 1]


@helper
def _back_off(board: Pointer, attempts: int) -> int:
    """Spins, then yields, then sleeps: a sleeping core is one that the system can give to a stalled thread."""
    if attempts < _SPINS:
        pause()
    elif attempts < _SPINS + _YIELDS:
        call_system(board[f.YIELD], 0)
    else:
        call_system(board[f.SLEEP], board[f.SLEEP_ARGUMENT])
    return attempts + 1


@helper
def _wait_for_tasks(board: Pointer, count: int) -> None:
    attempts = 0
    while atomic_load(board, f.DONE) < count:
        attempts = _back_off(board, attempts)


@helper
def _share_job(run: Pointer, board: Pointer, frame: Pointer, thread: int, job: Pointer, earlier: int) -> None:
    """Takes this thread's share of the tasks, which touches the data that it touched before, then others' leftovers."""
    threads, first, count, done = run[f.THREADS], earlier + job[0], job[1] - job[0], 0
    if count == 1:
        # A lone task stays with the leader, whose cache holds the results of the last one.
        if thread == 0:
            _wait_for_tasks(board, earlier + job[2])
            _run_task(run, frame, job[0])
            atomic_add(board, f.DONE, 1)
        return
    _wait_for_tasks(board, earlier + job[2])
    for turn in range(threads):
        owner = (thread + turn) % threads
        start, stop = first - (-count * owner // threads), first - (-count * (owner + 1) // threads)
        while True:
            claimed = atomic_load(board, f.CLAIMS + owner * f.LINE)
            task = max(claimed, start)
            if task >= stop:
                break
            if compare_and_swap(board, f.CLAIMS + owner * f.LINE, claimed, task + 1):
                _run_task(run, frame, task - earlier)
                done += 1
        if done:
            atomic_add(board, f.DONE, done)
            done = 0


@helper
def _work(run: Pointer, board: Pointer, thread: int, alone: bool) -> None:
    frame, jobs = int64s(run[f.FRAMES] + thread * run[f.FRAME_WORDS]), int64s(run[f.JOBS])
    variables, given = shifted(frame, f.MOST_ADDRESSES), int64s(run[f.VARIABLES])
    for i in range(run[f.VARIABLE_COUNT]):
        variables[i] = given[i]
    variables[f.SCRATCH] += thread * run[f.SCRATCH_WORDS]
    tasks = jobs[(run[f.JOB_COUNT] - 1) * f.JOB_WIDTH + 1]
    mode = swap_float_mode(_FLUSH_DENORMALS)
    apart = run[f.APART] != 0 and not alone
    if apart:
        variables[f.ARENA] += thread * run[f.SCRATCH_WORDS]
        variables[f.SHARED] += thread * run[f.SCRATCH_WORDS]
    step = atomic_add(board, f.CLAIMS, 1) if apart else 0
    while step < run[f.STEPS]:
        variables[f.STEP] = step
        if alone or apart:
            for task in range(tasks):
                _run_task(run, frame, task)
        else:
            for job in range(run[f.JOB_COUNT]):
                _share_job(run, board, frame, thread, shifted(jobs, job * f.JOB_WIDTH), step * tasks)
        if apart:
            atomic_add(board, f.DONE, tasks)
        step = atomic_add(board, f.CLAIMS, 1) if apart else step + 1
    swap_float_mode(mode)
    if thread == 0 and not alone:
        _wait_for_tasks(board, run[f.STEPS] * tasks)


@helper
def _lead(board: Pointer) -> None:
    run = int64s(board[f.RUN])
    board[f.DONE] = 0
    for thread in range(run[f.THREADS]):
        board[f.CLAIMS + thread * f.LINE] = 0
    atomic_add(board, f.OPENINGS, 1)
    _work(run, board, 0, False)
    atomic_add(board, f.OPENINGS, 1)
    attempts = 0
    while atomic_load(board, f.PRESENT):
        attempts = _back_off(board, attempts)


@helper
def _assist(board: Pointer, thread: int) -> None:
    """Joins runs while they keep coming. An odd count of openings means that one is open."""
    attempts, served = 0, 0
    while attempts < _SPINS + _YIELDS:
        opening = atomic_load(board, f.OPENINGS)
        if opening % 2 and opening != served:
            atomic_add(board, f.PRESENT, 1)
            if atomic_load(board, f.OPENINGS) == opening and thread < int64s(board[f.RUN])[f.THREADS]:
                _work(int64s(board[f.RUN]), board, thread, False)
                attempts = 0
            atomic_add(board, f.PRESENT, -1)
            served = opening
        attempts = _back_off(board, attempts)


def enter(table: Pointer, role: Pointer) -> None:
    """Role -1 replays a run alone; on the team's board, role 0 leads a run and the others assist."""
    if role[0] < 0:
        _work(table, table, 0, True)
    elif role[0] == 0:
        _lead(table)
    else:
        _assist(table, role[0])
