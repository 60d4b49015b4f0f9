// Runs a kernel's blocks one after another. A thread runs until it meets a barrier, so a missing one shows as a wrong
// result; to that end the order of the threads changes from block to block.

#include <ucontext.h>
#include "threads.h"

Index threadIdx, blockIdx, gridDim;

const unsigned THREADS = 256;
struct Barrier { unsigned arrived, round; };
static struct Fibre { ucontext_t context; char stack[1 << 17]; Barrier* barrier; unsigned round; bool done; } fibres[THREADS];
static ucontext_t scheduler;
static Barrier block, warps[THREADS / 32];
static int offered[THREADS];
static void (*kernel)(char**);
static char** arguments;

static void wait(Barrier& barrier, unsigned members) {
    Fibre& self = fibres[threadIdx.x];
    self.barrier = &barrier;
    self.round = barrier.round;
    if (++barrier.arrived == members) barrier = {0, barrier.round + 1};
    swapcontext(&self.context, &scheduler);
}

void __syncthreads() { wait(block, THREADS); }

template <class Read> static int exchange(int value, Read read) {
    offered[threadIdx.x] = value;
    wait(warps[threadIdx.x / 32], 32);
    int result = read(offered + threadIdx.x / 32 * 32);
    wait(warps[threadIdx.x / 32], 32);
    return result;
}

float __shfl_xor_sync(unsigned, float value, int distance) {
    return __int_as_float(exchange(__float_as_int(value), [&](int* lanes) { return lanes[threadIdx.x % 32 ^ distance]; }));
}

unsigned __ballot_sync(unsigned, int vote) {
    return exchange(vote, [](int* lanes) {
        unsigned votes = 0;
        for (unsigned lane = 0; lane < 32; lane++) votes |= unsigned(lanes[lane] != 0) << lane;
        return int(votes);
    });
}

static void start() {
    kernel(arguments);
    fibres[threadIdx.x].done = true;
}

// Gives the number of threads that were left waiting at a barrier that the others never reached.
extern "C" unsigned run(void (*function)(char**), char** pointers, unsigned blocks, bool has_barriers) {
    static unsigned order;
    kernel = function, arguments = pointers, gridDim.x = blocks;
    for (blockIdx.x = blocks; blockIdx.x--;) {
        order = order ? 0 : THREADS - 1;
        for (unsigned i = 0; i < THREADS; i++) {
            Fibre& fibre = fibres[threadIdx.x = i ^ order];
            fibre.barrier = nullptr, fibre.done = !has_barriers;
            if (!has_barriers) { kernel(arguments); continue; }
            getcontext(&fibre.context);
            fibre.context.uc_stack = {.ss_sp = fibre.stack, .ss_flags = 0, .ss_size = sizeof fibre.stack};
            fibre.context.uc_link = &scheduler;
            makecontext(&fibre.context, start, 0);
        }
        for (unsigned waiting = 1, ran = 1; waiting;) {
            if (!ran) return block = {}, waiting;
            waiting = ran = 0;
            for (unsigned i = 0; i < THREADS; i++) {
                Fibre& fibre = fibres[threadIdx.x = i ^ order];
                if (!fibre.done && (!fibre.barrier || fibre.barrier->round != fibre.round)) ran++, swapcontext(&scheduler, &fibre.context);
                waiting += !fibre.done;
            }
        }
    }
    return 0;
}
