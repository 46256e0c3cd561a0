// Names that every kernel uses. The emulator defines its own KERNEL, and CUDA's built-ins.
#pragma once

using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

#ifdef __CUDACC__
#include "occupancy.cuh"

#define INLINE __device__ __forceinline__
#define OUTLINE __device__ __noinline__
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
// Declares a kernel for blocks of `threads`, with few enough registers that `blocks` of them fit
// on a multiprocessor. Every parameter is a pointer or an integer. A cubin does not record that
// number of blocks, so an array of that length lets a test find it.
#define KERNEL(...) BOUNDED_KERNEL(__VA_ARGS__)
#define BOUNDED_KERNEL(name, threads, blocks, ...) \
    __device__ char name##_blocks[blocks];         \
    extern "C" __global__ void __launch_bounds__(threads, blocks) name(__VA_ARGS__)
#endif

// Sixteen bytes, the widest load and store.
struct alignas(16) Quad {
    u32 word[4];
};

constexpr u32 WARP = 32;
constexpr u32 WHOLE_WARP = 0xffffffff;

// An index that refers to nothing.
constexpr u32 NONE = 0xffffffff;

INLINE u32 thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

// The low `bits` bits of `x`, in the opposite order.
INLINE u32 reverse_bits(u32 x, u32 bits) {
    return bits == 0 ? 0 : __brev(x) >> (32 - bits);
}

// Loads an item that will not be read again, so that it is the first to leave the cache.
template <class T>
INLINE T load_once(const T* item) {
#ifdef __CUDACC__
    T result;
    UNROLL
    for (u32 i = 0; i < sizeof(T) / sizeof(Quad); i++) {
        u32* word = reinterpret_cast<u32*>(&result) + 4 * i;
        asm volatile("ld.global.nc.L1::evict_first.v4.u32 {%0,%1,%2,%3}, [%4];"
                     : "=r"(word[0]), "=r"(word[1]), "=r"(word[2]), "=r"(word[3])
                     : "l"(reinterpret_cast<const Quad*>(item) + i));
    }
    return result;
#else
    return *item;
#endif
}

// Starts bringing an item from memory to the cache.
INLINE void prefetch([[maybe_unused]] const void* item) {
#ifdef __CUDACC__
    asm volatile("prefetch.global.L2 [%0];" ::"l"(item));
#endif
}
