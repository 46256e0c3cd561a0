// How many blocks of a kernel a multiprocessor can hold at once, on the architecture being
// compiled.
//
// A kernel's launch bounds limit its registers so that some number of blocks fit. Where shared
// memory admits fewer, that limit would only make the kernel spill, and gain nothing.
#pragma once

#if __CUDA_ARCH__ == 750
#define SHARED_KIB 64
#elif __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 870
#define SHARED_KIB 164
#elif __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200
#define SHARED_KIB 228
#else
// Consumer cards, from the RTX 30 series on.
#define SHARED_KIB 100
#endif

// From Ampere on, the driver keeps this much shared memory for each block.
#define RESERVED_BYTES (__CUDA_ARCH__ >= 800 ? 1024 : 0)

#define BLOCKS_THAT_FIT(bytes) (SHARED_KIB * 1024 / ((bytes) + RESERVED_BYTES))

// The `wanted` blocks, or as many as fit if each takes these `bytes` of shared memory.
#define BLOCKS_WITH(bytes, wanted) \
    (BLOCKS_THAT_FIT(bytes) < (wanted) ? BLOCKS_THAT_FIT(bytes) : (wanted))

// The most threads on a multiprocessor. Only data-centre cards hold 2,048.
#define MAX_THREADS \
    (__CUDA_ARCH__ == 750 ? 1024 : SHARED_KIB == 100 || __CUDA_ARCH__ == 870 ? 1536 : 2048)

// The `wanted` blocks, or as many as fit if each has these `threads`.
#define BLOCKS_OF(threads, wanted) \
    (MAX_THREADS / (threads) < (wanted) ? MAX_THREADS / (threads) : (wanted))
