// The first half of an MSM whose scalars are bits: listing the points whose bit is set.
#pragma once

#include "patterns.cuh"

constexpr u32 SELECT_THREADS = 256;

// Lists points by their pattern in up to four witnesses, and leaves out pattern zero. `masks` says
// which bits have a point, and `firsts` gives the index of each word's first point.
//
// It runs twice, each time with `cursors` that start as zeros. Without a list, it only counts each
// pattern's points there. The second run is given those as `counts`.
KERNEL(sort_select, SELECT_THREADS, BLOCKS_WITH(33 << 10, 4), const u64* bits_0, const u64* bits_1,
       const u64* bits_2, const u64* bits_3, u32 patterns, const u64* masks, const u32* firsts,
       u32 words, u32* cursors, const u32* counts, u32* list) {
    // For each pattern, the block's points, and where they go in the list.
    __shared__ u32 block_counts[PATTERNS], block_places[PATTERNS];
    // The block's points by pattern, each as 64 times its thread plus its rank in that thread's
    // word. They are gathered here so that a warp writes consecutive memory.
    __shared__ u16 gathered[64 * SELECT_THREADS];
    u32 word = thread_index();
    auto load = [&](const u64* array) { return array && word < words ? array[word] : 0; };
    u64 mask = load(masks);
    u64 bits[MAX_WITNESSES] = {load(bits_0), load(bits_1), load(bits_2), load(bits_3)};
    auto having = [&](u32 pattern) {
        u64 chosen = mask;
        UNROLL
        for (u32 witness = 0; witness < MAX_WITNESSES; witness++) {
            chosen &= pattern >> witness & 1 ? bits[witness] : ~bits[witness];
        }
        return chosen;
    };

    if (threadIdx.x < PATTERNS) {
        block_counts[threadIdx.x] = 0;
    }
    __syncthreads();
    u32 own_places[PATTERNS] = {};
    UNROLL
    for (u32 pattern = 1; pattern < PATTERNS; pattern++) {
        if (pattern <= patterns) {
            own_places[pattern] = atomicAdd(&block_counts[pattern], __popcll(having(pattern)));
        }
    }
    __syncthreads();
    if (threadIdx.x <= patterns) {
        u32 place = atomicAdd(&cursors[threadIdx.x], block_counts[threadIdx.x]);
        for (u32 lower = 1; list && lower < threadIdx.x; lower++) {
            place += counts[lower];
        }
        block_places[threadIdx.x] = place;
    }
    if (!list) {
        return;
    }

    u32 before = 0;
    UNROLL
    for (u32 pattern = 1; pattern < PATTERNS; pattern++) {
        u32 place = before + own_places[pattern];
        ROLLED
        for (u64 chosen = having(pattern); chosen != 0; chosen &= chosen - 1) {
            u64 below = ~chosen & (chosen - 1);
            gathered[place++] = 64 * threadIdx.x + __popcll(mask & below);
        }
        before += block_counts[pattern];
    }
    __syncthreads();
    firsts += blockIdx.x * SELECT_THREADS;
    for (u32 pattern = 1, first = 0; pattern <= patterns; first += block_counts[pattern++]) {
        for (u32 i = threadIdx.x; i < block_counts[pattern]; i += SELECT_THREADS) {
            u32 point = gathered[first + i];
            list[block_places[pattern] + i] = firsts[point / 64] + point % 64;
        }
    }
}
