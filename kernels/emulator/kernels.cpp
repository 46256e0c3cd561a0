// Our CUDA sources as plain C++: stand-ins for the built-ins that they use, and then the sources.

#include <algorithm>
#include <utility>

#include "threads.h"

template <class... Parameters, std::size_t... Index>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<Index...>) {
    kernel(*static_cast<Parameters*>(arguments[Index])...);
}

struct Listing {
    template <class... Parameters>
    Listing(const char* name, unsigned threads, void (*kernel)(Parameters...)) {
        auto run = [kernel](void** arguments) {
            call(kernel, arguments, std::index_sequence_for<Parameters...>{});
        };
        kernels()[name] = {threads, run};
    }
};

#define INLINE inline
#define OUTLINE __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 12")
#define ROLLED
#define __constant__ static
#define __device__ static
// Blocks run one after another, so one copy serves them all.
#define __shared__ static
#define KERNEL(...) LISTED_KERNEL(__VA_ARGS__)
#define LISTED_KERNEL(name, threads, blocks, ...)        \
    static void name(__VA_ARGS__);                       \
    static Listing name##_listing(#name, threads, name); \
    static void name(__VA_ARGS__)

using std::min;

// Each thread is a warp of its own.
inline bool __any_sync(unsigned, bool condition) {
    return condition;
}

inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    UNROLL
    for (int bit = 0; bit < 32; bit += 8) {
        sum += (a >> bit & 0xff) * (b >> bit & 0xff);
    }
    return sum;
}

inline unsigned atomicAdd(unsigned* target, unsigned value) {
    return std::exchange(*target, *target + value);
}

inline unsigned atomicMin(unsigned* target, unsigned value) {
    return std::exchange(*target, min(*target, value));
}

inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; bit++) {
        reversed = reversed << 1 | (x >> bit & 1);
    }
    return reversed;
}

inline int __clz(unsigned x) {
    return x == 0 ? 32 : __builtin_clz(x);
}

inline int __popcll(unsigned long long x) {
    return __builtin_popcountll(x);
}

inline unsigned long long joined(unsigned low, unsigned high) {
    return static_cast<unsigned long long>(high) << 32 | low;
}

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return joined(low, high) << shift >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return joined(low, high) >> shift;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
    unsigned result = 0;
    for (int byte = 0; byte < 4; byte++) {
        result |= (joined(low, high) >> 8 * (selectors >> 4 * byte & 7) & 0xff) << 8 * byte;
    }
    return result;
}

inline void __nanosleep(unsigned) {}

#include "derive.cu"
#include "hold.cu"
#include "ntt.cu"
#include "probe.cu"
#include "rows.cu"
#include "sort.cu"
#include "witness.cu"

// G1 and G2 include the same headers with different macros, so each gets a namespace.
namespace g1 {
#include "g1.cu"
}
#undef F
#undef NAME
#undef ADDER_BLOCKS
#undef WARP_SUM_BLOCKS
namespace g2 {
#include "g2.cu"
}
