"""The tables of int64 that Python writes and the replay loop reads.

A step is a list of jobs, a job a number of tasks, and a task a stretch of code with values for some variables. Code is
calls and loops. A call's addresses are sums of variables times strides, so one table serves every step and task.
"""

# Instructions. A call is (kernel, length, address count, numbers' offset), then (constant, variable) for each address,
# then further terms as (address, variable, stride), then its numbers. A call of READ sets the variable FOUND to the
# integer at its address, divided by its number. A loop ends with (LOOP, variable, count, length, a variable that is
# added to the count).
LOOP, READ = 0, 1
MOST_ADDRESSES = 512

# Variables.
STEP, SCRATCH, ARENA, SHARED, ZERO = range(5)
FIRST_TASK_VARIABLE, TASK_VARIABLES = 5, 6
FOUND, FIRST_LOOP_VARIABLE, FIRST_BUFFER_VARIABLE = 11, 12, 24

# A job is (first task, end task, tasks that must be done first). A task is (code start, code end, variables...).
JOB_WIDTH, TASK_WIDTH = 3, 2 + TASK_VARIABLES

# A run: word addresses of its tables, and its sizes. Each thread has a frame of addresses and variables.
STEPS, THREADS, CODE, JOBS, JOB_COUNT, TASKS, VARIABLES, VARIABLE_COUNT, FRAMES, FRAME_WORDS, SCRATCH_WORDS = range(11)
APART, RUN_WIDTH = 11, 12
"""If APART is set, each thread takes whole steps, in a workspace of its own."""

# The team's board. Whatever threads write has cache lines to itself.
LINE = 16
OPENINGS, RUN, YIELD, SLEEP, SLEEP_ARGUMENT = range(5)
PRESENT, DONE, CLAIMS = LINE, 2 * LINE, 3 * LINE
