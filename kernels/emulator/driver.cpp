// The calls of the CUDA driver that tenfold makes, carried out on the host.
//
// Tests choose another machine with three variables: EMULATED_CUDA (the driver's version, as
// 12090), EMULATED_ARCHITECTURE (as 90) and EMULATED_LOCKABLE_BYTES.

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <random>

#include "streams.h"
#include "threads.h"

namespace {

enum Status {
    SUCCESS = 0,
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_FOUND = 500,
    NOT_SUPPORTED = 801
};

enum Attribute { MAJOR = 75, MINOR = 76 };

constexpr std::size_t MEMORY = std::size_t(4) << 30;
// A launch passes this many words, as in `driver/stream.rs`.
constexpr std::size_t PARAMETERS = 24;

// The most that Linux 6.11 locks in one call.
constexpr std::size_t MAX_LOCKED_AT_ONCE = 2'000'000'000;

std::size_t setting(const char* name, std::size_t otherwise) {
    const char* text = std::getenv(name);
    return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
}

std::mutex calling;
// The start and the size of each range of page-locked memory.
std::map<const char*, std::size_t> locked_ranges;
// Events may outlive their streams, so none is ever removed.
std::list<Stream> streams;

template <class Call>
Status locked(Call call) {
    std::lock_guard<std::mutex> lock(calling);
    call();
    return SUCCESS;
}

Status allocate(void** address, std::size_t bytes) {
    if (bytes > MEMORY || posix_memalign(address, 256, bytes) != 0) {
        return OUT_OF_MEMORY;
    }
    // A card's fresh memory is often zero, which hides reads of what was never written.
    std::memset(*address, 0xa5, bytes);
    return SUCCESS;
}

Status add_locked_range(const void* address, std::size_t bytes) {
    std::lock_guard<std::mutex> lock(calling);
    std::size_t total = bytes;
    for (auto range : locked_ranges) {
        total += range.second;
    }
    if (bytes > MAX_LOCKED_AT_ONCE || total > setting("EMULATED_LOCKABLE_BYTES", SIZE_MAX)) {
        return OUT_OF_MEMORY;
    }
    locked_ranges[static_cast<const char*>(address)] = bytes;
    return SUCCESS;
}

// The driver refuses a copy that starts in a page-locked range, and ends beyond it.
bool leaves_its_range(const void* address, std::size_t bytes) {
    std::lock_guard<std::mutex> lock(calling);
    auto start = static_cast<const char*>(address);
    auto next = locked_ranges.upper_bound(start);
    if (next == locked_ranges.begin()) {
        return false;
    }
    const char* end = std::prev(next)->first + std::prev(next)->second;
    return start < end && start + bytes > end;
}

template <class T>
Status give(T* target, T value) {
    *target = value;
    return SUCCESS;
}

}  // namespace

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
Status cuDeviceGetAttribute(int* value, Attribute attribute) {
    int architecture = setting("EMULATED_ARCHITECTURE", 90);
    return give(value, attribute == MAJOR   ? architecture / 10
                       : attribute == MINOR ? architecture % 10
                                            : 1);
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
Status cuDriverGetVersion(int* version) {
    return give(version, int(setting("EMULATED_CUDA", 12090)));
}

Status cuStreamCreate(Stream** stream) {
    return locked([&] { *stream = &streams.emplace_back(); });
}
Status cuStreamCreateWithPriority(Stream** stream) {
    return cuStreamCreate(stream);
}
Status cuStreamSynchronize(Stream* stream) {
    return locked([&] { stream->run(); });
}
Status cuCtxSynchronize() {
    return locked([&] {
        for (Stream& stream : streams) {
            stream.run();
        }
    });
}
Status cuStreamWaitEvent(Stream* stream, Event* event) {
    return locked([&] { stream->push([awaited = *event] { awaited.wait(); }); });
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
    Status status = allocate(address, bytes);
    if (status == SUCCESS && (status = add_locked_range(*address, bytes)) != SUCCESS) {
        std::free(*address);
    }
    return status;
}

// Every second call for part of a page fails, so that loading one key tests both ways of locking
// memory.
Status cuMemHostRegister_v2(void* address, std::size_t bytes) {
    static std::atomic<unsigned> calls;
    std::memset(address, 0xa5, bytes);
    bool fails = bytes % 4096 != 0 && calls++ % 2 == 1;
    return fails ? NOT_SUPPORTED : add_locked_range(address, bytes);
}
Status cuMemHostUnregister(void* address) {
    return locked([&] { locked_ranges.erase(static_cast<char*>(address)); });
}

Status cuMemFree_v2(void* address) {
    Status status = cuCtxSynchronize();
    std::free(address);
    return status;
}

Status cuMemFreeHost(void* address) {
    cuMemHostUnregister(address);
    return cuMemFree_v2(address);
}

Status cuMemsetD8Async(void* target, unsigned char byte, std::size_t bytes, Stream* stream) {
    return locked([&] { stream->push([=] { std::memset(target, byte, bytes); }); });
}

// Half of these copies run at once. If one lacks a wait, it overwrites data that a delayed kernel
// has yet to read.
Status cuMemcpyHtoDAsync_v2(void* target, const void* source, std::size_t bytes, Stream* stream) {
    static std::mt19937 coin;
    if (leaves_its_range(source, bytes)) {
        return INVALID_VALUE;
    }
    return locked([&] {
        stream->push([=] { std::memcpy(target, source, bytes); });
        if (coin() % 2 == 0) {
            stream->run();
        }
    });
}

Status cuMemcpyDtoHAsync_v2(void* target, const void* source, std::size_t bytes, Stream* stream) {
    if (leaves_its_range(target, bytes)) {
        return INVALID_VALUE;
    }
    return locked([&] { stream->push([=] { std::memcpy(target, source, bytes); }); });
}

Status cuMemcpyDtoDAsync_v2(void* target, const void* source, std::size_t bytes, Stream* stream) {
    return locked([&] { stream->push([=] { std::memcpy(target, source, bytes); }); });
}

Status cuEventCreate(Event** event) {
    return give(event, new Event);
}
Status cuEventRecord(Event* event, Stream* stream) {
    return locked([&] { event->record(stream); });
}
Status cuEventSynchronize(Event* event) {
    return locked([&] { event->wait(); });
}

Status cuEventElapsedTime(float* milliseconds, Event* start, Event* end) {
    if (!start->time || !end->time) {
        return INVALID_VALUE;
    }
    std::chrono::duration<float, std::milli> elapsed = *end->time - *start->time;
    return give(milliseconds, elapsed.count());
}

Status cuEventDestroy_v2(Event* event) {
    delete event;
    return SUCCESS;
}

Status cuModuleGetFunction(Kernel** function, void*, const char* name) {
    auto found = kernels().find(name);
    return found == kernels().end() ? NOT_FOUND : give(function, &found->second);
}

// Of a kernel's attributes, only the first means anything here: its block size.
Status cuFuncGetAttribute(int* value, int attribute, Kernel* kernel) {
    return give(value, attribute == 0 ? int(kernel->block_threads) : 0);
}

// As for the H100's point additions and its largest blocks.
Status cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel*, int threads) {
    return give(blocks, threads <= 128 ? 4 : 2);
}

Status cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned rows, unsigned, unsigned threads,
                      unsigned, unsigned, unsigned, Stream* stream, void** arguments) {
    if (threads != kernel->block_threads) {
        return INVALID_VALUE;
    }
    std::array<std::uint64_t, PARAMETERS> words;
    for (std::size_t i = 0; i < PARAMETERS; i++) {
        words[i] = *static_cast<std::uint64_t*>(arguments[i]);
    }
    auto launch = [=]() mutable {
        void* pointers[PARAMETERS];
        for (std::size_t i = 0; i < PARAMETERS; i++) {
            pointers[i] = &words[i];
        }
        run_grid(*kernel, {blocks, rows}, pointers);
    };
    return locked([&] { stream->push(launch); });
}

}  // extern "C"
