// Running a kernel's blocks, one thread at a time.

#include <ucontext.h>

#include <vector>

#include "threads.h"

Dimensions threadIdx, blockIdx, blockDim, gridDim;

std::map<std::string, Kernel>& kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

namespace {

constexpr std::size_t STACK = 128 << 10;

// A buffer for __builtin_setjmp, which saves three words and is much faster than the C library's.
using Place = void* [5];

[[noreturn]] __attribute__((noinline)) void jump(Place place) {
    __builtin_longjmp(place, 1);
}

// A CUDA thread that can be paused at a barrier. makecontext moves it onto its own stack, once.
// After that it is paused and resumed by longjmp, which unlike swapcontext makes no system call.
struct Fiber {
    Place paused;
    std::vector<char> stack = std::vector<char>(STACK);
    bool has_started = false;
    bool finished = true;
};

Fiber fibers[1024];
Place scheduler;
std::function<void()> thread_body;

void fiber_main() {
    while (true) {
        fibers[threadIdx.x].finished = false;
        thread_body();
        fibers[threadIdx.x].finished = true;
        __syncthreads();
    }
}

// Runs a thread to its next barrier, or to its end.
void resume(unsigned thread) {
    threadIdx = {thread, 0};
    if (__builtin_setjmp(scheduler) != 0) {
        return;
    }
    Fiber& fiber = fibers[threadIdx.x];
    if (fiber.has_started) {
        jump(fiber.paused);
    }
    fiber.has_started = true;
    static ucontext_t context;
    getcontext(&context);
    // Stagger the stacks. At equal offsets in their pages they would all map to the same cache
    // sets.
    context.uc_stack = {fiber.stack.data(), 0, STACK - threadIdx.x % 64 * 64};
    makecontext(&context, fiber_main, 0);
    setcontext(&context);
}

void run_block() {
    resume(0);
    // All threads of a block meet the same barriers. If the first met none, fibers are not needed.
    bool has_barriers = !fibers[0].finished;
    for (unsigned thread = 1; thread < blockDim.x; thread++) {
        if (has_barriers) {
            resume(thread);
        } else {
            threadIdx = {thread, 0};
            thread_body();
        }
    }
    while (!fibers[0].finished) {
        for (unsigned thread = 0; thread < blockDim.x; thread++) {
            resume(thread);
        }
    }
}

}  // namespace

void __syncthreads() {
    if (__builtin_setjmp(fibers[threadIdx.x].paused) == 0) {
        jump(scheduler);
    }
}

void run_grid(const Kernel& kernel, Dimensions grid, void** arguments) {
    gridDim = grid;
    blockDim = {kernel.block_threads, 1};
    thread_body = [&] { kernel.run(arguments); };
    for (blockIdx.y = 0; blockIdx.y < grid.y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < grid.x; blockIdx.x++) {
            run_block();
        }
    }
}
