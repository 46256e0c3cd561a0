// The calls of the CUDA driver that tenfold makes, carried out at once on the host.

// The checked form of longjmp refuses to change stacks.
#undef _FORTIFY_SOURCE

#include <setjmp.h>
#include <ucontext.h>

#include <chrono>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <vector>

#include "threads.h"

Dimensions threadIdx, blockIdx, blockDim, gridDim;

std::map<std::string, Kernel>& kernels() {
    static std::map<std::string, Kernel> all;
    return all;
}

namespace {

using Clock = std::chrono::steady_clock;

enum Status { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_FOUND = 500 };

constexpr std::size_t MEMORY = std::size_t(4) << 30;
constexpr std::size_t STACK = 128 << 10;

// A thread that can be paused at a barrier. A context gives it its stack, once. After that it is
// left and entered by jumps, which unlike contexts make no system call.
struct Fiber {
    jmp_buf paused;
    std::vector<char> stack = std::vector<char>(STACK);
    bool has_started = false;
    bool finished = true;
};

std::mutex launching;
Fiber fibers[1024];
jmp_buf scheduler;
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
    if (_setjmp(scheduler) != 0) {
        return;
    }
    Fiber& fiber = fibers[threadIdx.x];
    if (fiber.has_started) {
        _longjmp(fiber.paused, 1);
    }
    fiber.has_started = true;
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {fiber.stack.data(), 0, STACK};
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

Status allocate(void** address, std::size_t bytes) {
    if (bytes > MEMORY || posix_memalign(address, 256, bytes) != 0) {
        return OUT_OF_MEMORY;
    }
    // A card's fresh memory is often zero, which hides reads of what was never written.
    std::memset(*address, 0xa5, bytes);
    return SUCCESS;
}

template <class T>
Status give(T* target, T value) {
    *target = value;
    return SUCCESS;
}

}  // namespace

void __syncthreads() {
    if (_setjmp(fibers[threadIdx.x].paused) == 0) {
        _longjmp(scheduler, 1);
    }
}

extern "C" {

Status cuInit() {
    return SUCCESS;
}
Status cuDeviceGetCount(int* count) {
    return give(count, 1);
}
Status cuDeviceGet(int* device) {
    return give(device, 0);
}
Status cuDeviceGetAttribute(int* value) {
    return give(value, 1);
}
Status cuDevicePrimaryCtxRetain() {
    return SUCCESS;
}
Status cuDevicePrimaryCtxRelease_v2() {
    return SUCCESS;
}
Status cuCtxSetCurrent() {
    return SUCCESS;
}
Status cuModuleLoadData() {
    return SUCCESS;
}
Status cuStreamCreate() {
    return SUCCESS;
}
Status cuStreamSynchronize() {
    return SUCCESS;
}
Status cuStreamWaitEvent() {
    return SUCCESS;
}
Status cuStreamDestroy_v2() {
    return SUCCESS;
}

Status cuDeviceGetName(char* name) {
    std::strcpy(name, "emulator");
    return SUCCESS;
}

Status cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
    *free = MEMORY;
    return give(total, MEMORY);
}

Status cuMemAlloc_v2(void** address, std::size_t bytes) {
    return allocate(address, bytes);
}
Status cuMemHostAlloc(void** address, std::size_t bytes) {
    return allocate(address, bytes);
}

Status cuMemFree_v2(void* address) {
    std::free(address);
    return SUCCESS;
}

Status cuMemFreeHost(void* address) {
    return cuMemFree_v2(address);
}

Status cuMemsetD8Async(void* target, unsigned char byte, std::size_t bytes) {
    std::memset(target, byte, bytes);
    return SUCCESS;
}

Status cuMemcpyHtoDAsync_v2(void* target, const void* source, std::size_t bytes) {
    std::memcpy(target, source, bytes);
    return SUCCESS;
}

Status cuMemcpyDtoHAsync_v2(void* target, const void* source, std::size_t bytes) {
    return cuMemcpyHtoDAsync_v2(target, source, bytes);
}

Status cuEventCreate(Clock::time_point** event) {
    return give(event, new Clock::time_point);
}
Status cuEventRecord(Clock::time_point* event) {
    return give(event, Clock::now());
}
Status cuEventSynchronize() {
    return SUCCESS;
}

Status cuEventElapsedTime(float* milliseconds, Clock::time_point* start, Clock::time_point* end) {
    return give(milliseconds, std::chrono::duration<float, std::milli>(*end - *start).count());
}

Status cuEventElapsedTime_v2(float* elapsed, Clock::time_point* start, Clock::time_point* end) {
    return cuEventElapsedTime(elapsed, start, end);
}

Status cuEventDestroy_v2(Clock::time_point* event) {
    delete event;
    return SUCCESS;
}

Status cuModuleGetFunction(Kernel** function, void*, const char* name) {
    auto found = kernels().find(name);
    return found == kernels().end() ? NOT_FOUND : give(function, &found->second);
}

Status cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned rows, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned, void*, void** arguments) {
    if (threads != kernel->block_threads) {
        return INVALID_VALUE;
    }
    std::lock_guard<std::mutex> lock(launching);
    gridDim = {blocks, rows};
    blockDim = {threads, 1};
    thread_body = [=] { kernel->run(arguments); };
    for (blockIdx.y = 0; blockIdx.y < rows; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
            run_block();
        }
    }
    return SUCCESS;
}

}  // extern "C"
