// The first half of an MSM: cutting scalars into digits, and sorting the points by digit.
//
// A counting sort straight into two million buckets would write to as many places at once, more
// than the cache holds. So entries go first to coarse bins, by the high half of the bucket's
// number, and then each bin is sorted by one block. Both steps order a tile in shared memory first,
// so that a warp writes a few runs and not 32 scattered words.
//
// Both steps take any number of blocks, so that a small grid can run beside the additions.

#include "field.cuh"
#include "patterns.cuh"
#include "windows.cuh"

constexpr u32 SORT_THREADS = 512;
constexpr u32 MAX_BINS = 2048;
constexpr u32 TILE_SHARE = 24;
constexpr u32 SORT_TILE = TILE_SHARE * SORT_THREADS;
// Ordering a tile takes nearly all the shared memory that a block may have.
#define TILE_BLOCKS BLOCKS_WITH(48 << 10, 2)

// An entry between the two steps: a point's index with its digit's sign, and its bucket in the bin.
struct alignas(8) Staged {
    u32 entry, bucket;
};

INLINE u32 fine_bits(u32 width) {
    return (width - 1) / 2;
}

INLINE u32 coarse_bins(u32 width) {
    return 1u << (width - 1 - fine_bits(width));
}

INLINE u32 bucket_of(u32 digit) {
    return (digit & ~NEGATIVE) - 1;
}

// Zero digits add nothing, and are dropped.
INLINE u32 coarse_bin(u32 digit, u32 width) {
    return digit == 0 ? NONE : bucket_of(digit) >> fine_bits(width);
}

INLINE void clear_counts(u32* counts, u32 bins) {
    for (u32 bin = threadIdx.x; bin < bins; bin += SORT_THREADS) {
        counts[bin] = 0;
    }
    __syncthreads();
}

// Counts items by bin. `bin_of(i)` gives the bin of item i, or NONE.
template <class BinOf>
INLINE void count_items(u32* counts, u32 bins, u32 begin, u32 end, BinOf bin_of) {
    constexpr u32 BATCH = 8;
    clear_counts(counts, bins);
    for (u32 first = begin + threadIdx.x; first < end; first += BATCH * SORT_THREADS) {
        u32 batch[BATCH];
        UNROLL
        for (u32 k = 0; k < BATCH; k++) {
            u32 i = first + k * SORT_THREADS;
            batch[k] = i < end ? bin_of(i) : NONE;
        }
        UNROLL
        for (u32 k = 0; k < BATCH; k++) {
            if (batch[k] != NONE) {
                atomicAdd(&counts[batch[k]], 1);
            }
        }
    }
    __syncthreads();
}

// Replaces each count by `base` plus the sum of those before it, and gives the sum of all.
INLINE u32 exclusive_scan(u32* counts, u32 bins, u32 base) {
    __shared__ u32 totals[SORT_THREADS];
    u32 share = (bins + SORT_THREADS - 1) / SORT_THREADS;
    u32 begin = min(bins, threadIdx.x * share);
    u32 end = min(bins, begin + share);
    u32 own = 0;
    for (u32 bin = begin; bin < end; bin++) {
        own += counts[bin];
    }
    u32 through_own = own;
    for (u32 distance = 1; distance <= SORT_THREADS; distance *= 2) {
        totals[threadIdx.x] = through_own;
        __syncthreads();
        if (threadIdx.x >= distance) {
            through_own += totals[threadIdx.x - distance];
        }
        __syncthreads();
    }
    u32 next = base + through_own - own;
    for (u32 bin = begin; bin < end; bin++) {
        u32 count = counts[bin];
        counts[bin] = next;
        next += count;
    }
    __syncthreads();
    return totals[SORT_THREADS - 1];
}

// Moves up to SORT_TILE items to their bins.
//
// `load(i)` gives item i, and `bin_of(item)` its bin, or NONE to drop it. `reserve(bin, count)`
// gives the first of `count` places in a bin, and `store(place, i, item)` fills one.
template <class Load, class BinOf, class Reserve, class Store>
INLINE void distribute(u32 items, u32 bins, Load load, BinOf bin_of, Reserve reserve, Store store) {
    __shared__ u16 order[SORT_TILE];
    __shared__ u32 starts[MAX_BINS];
    __shared__ u32 shifts[MAX_BINS];
    clear_counts(starts, bins);

    // Each of this thread's items has its bin in the high half, and its rank there in the low.
    u32 ranks[TILE_SHARE];
    UNROLL
    for (u32 k = 0; k < TILE_SHARE; k++) {
        u32 i = k * SORT_THREADS + threadIdx.x;
        ranks[k] = i < items ? bin_of(load(i)) : NONE;
    }
    UNROLL
    for (u32 k = 0; k < TILE_SHARE; k++) {
        if (ranks[k] != NONE) {
            ranks[k] = ranks[k] << 16 | atomicAdd(&starts[ranks[k]], 1);
        }
    }
    __syncthreads();

    u32 kept = exclusive_scan(starts, bins, 0);
    for (u32 bin = threadIdx.x; bin < bins; bin += SORT_THREADS) {
        u32 end = bin + 1 < bins ? starts[bin + 1] : kept;
        shifts[bin] = reserve(bin, end - starts[bin]) - starts[bin];
    }
    UNROLL
    for (u32 k = 0; k < TILE_SHARE; k++) {
        if (ranks[k] != NONE) {
            order[starts[ranks[k] >> 16] + (ranks[k] & 0xffff)] = k * SORT_THREADS + threadIdx.x;
        }
    }
    __syncthreads();

    // Loading in batches keeps several loads in flight, which hides their latency.
    constexpr u32 BATCH = 8;
    for (u32 first = threadIdx.x; first < kept; first += BATCH * SORT_THREADS) {
        decltype(load(0)) batch[BATCH];
        UNROLL
        for (u32 k = 0; k < BATCH; k++) {
            batch[k] = load(order[min(first + k * SORT_THREADS, kept - 1)]);
        }
        UNROLL
        for (u32 k = 0; k < BATCH; k++) {
            u32 rank = first + k * SORT_THREADS;
            if (rank < kept) {
                store(shifts[bin_of(batch[k])] + rank, order[rank], batch[k]);
            }
        }
    }
    __syncthreads();
}

// Writes each scalar's signed digits. `digits` has one row of `points` for each window.
KERNEL(sort_digits, 256, 4, const Fr* scalars, u32 points, u32 bits, u32 window_count,
       u32* digits) {
    u32 point = thread_index();
    if (point >= points) {
        return;
    }
    Windows windows(bits, window_count);
    Fr rest = scalars[point].to_integer();
    // A scalar or its negative is less than 2^254. So 255 bits hold it, and the top window never
    // carries.
    bool is_negated = rest.limb[Fr::LIMBS - 1] >> 30;
    if (is_negated) {
        rest = -rest;
    }
    u32 carry = 0;
    for (u32 window = 0; window < window_count; window++) {
        u32 width = windows.width(window);
        u32 value = (rest.limb[0] & ((1u << width) - 1)) + carry;
        carry = value > windows.buckets(window);
        u32 magnitude = carry ? (1u << width) - value : value;
        bool negative = carry != is_negated && magnitude != 0;
        digits[u64(window) * points + point] = magnitude | (negative ? NEGATIVE : 0);
        UNROLL
        for (int i = 0; i < Fr::LIMBS; i++) {
            u32 above = i + 1 < Fr::LIMBS ? rest.limb[i + 1] : 0;
            rest.limb[i] = __funnelshift_r(rest.limb[i], above, width);
        }
    }
}

// Counts the digits in each coarse bin, with `share` digits for each block. `cursors` has MAX_BINS
// counters for each window, and starts as zeros.
KERNEL(sort_count, SORT_THREADS, 2, const u32* digits, u32 points, u32 bits, u32 share,
       u32* cursors) {
    __shared__ u32 counts[MAX_BINS];
    u32 window = blockIdx.y;
    u32 width = Windows(bits, gridDim.y).width(window);
    u32 begin = blockIdx.x * share;
    digits += u64(window) * points;
    count_items(counts, coarse_bins(width), begin, min(points, begin + share),
                [&](u32 i) { return coarse_bin(digits[i], width); });
    for (u32 bin = threadIdx.x; bin < coarse_bins(width); bin += SORT_THREADS) {
        atomicAdd(&cursors[window * MAX_BINS + bin], counts[bin]);
    }
}

// Turns each window's counts into the places where its bins start.
KERNEL(sort_scan, SORT_THREADS, 1, u32* cursors) {
    exclusive_scan(cursors + blockIdx.x * MAX_BINS, MAX_BINS, 0);
}

// Moves one window's entries to their bins. Afterwards each cursor is at its bin's end.
KERNEL(sort_coarse, SORT_THREADS, TILE_BLOCKS, const u32* __restrict__ digits, u32 points,
       u32 width, u32* cursors, Staged* __restrict__ staged) {
    u32 fine_mask = (1u << fine_bits(width)) - 1;
    for (u32 first = blockIdx.x * SORT_TILE; first < points; first += gridDim.x * SORT_TILE) {
        distribute(
            min(SORT_TILE, points - first), coarse_bins(width),
            [&](u32 i) { return digits[first + i]; },
            [&](u32 digit) { return coarse_bin(digit, width); },
            [&](u32 bin, u32 count) { return atomicAdd(&cursors[bin], count); },
            [&](u32 place, u32 i, u32 digit) {
                staged[place] = {(first + i) | (digit & NEGATIVE), bucket_of(digit) & fine_mask};
            });
    }
}

// Sorts each bin of one window, and writes where its buckets start.
KERNEL(sort_fine, SORT_THREADS, TILE_BLOCKS, const Staged* __restrict__ staged, const u32* bin_ends,
       u32 width, u32* __restrict__ entries, u32* starts) {
    __shared__ u32 cursors[MAX_BINS / 2];
    u32 bins = coarse_bins(width);
    u32 buckets = 1u << fine_bits(width);
    for (u32 bin = blockIdx.x; bin < bins; bin += gridDim.x) {
        u32 begin = bin == 0 ? 0 : bin_ends[bin - 1];
        u32 end = bin_ends[bin];

        count_items(cursors, buckets, begin, end, [&](u32 i) { return staged[i].bucket; });
        exclusive_scan(cursors, buckets, begin);
        for (u32 bucket = threadIdx.x; bucket < buckets; bucket += SORT_THREADS) {
            starts[bin * buckets + bucket] = cursors[bucket];
        }
        if (bin == bins - 1 && threadIdx.x == 0) {
            starts[bins * buckets] = end;
        }

        for (u32 first = begin; first < end; first += SORT_TILE) {
            distribute(
                min(SORT_TILE, end - first), buckets, [&](u32 i) { return staged[first + i]; },
                [](Staged item) { return item.bucket; },
                [&](u32 bucket, u32 count) { return (cursors[bucket] += count) - count; },
                [&](u32 place, u32, Staged item) { entries[place] = item.entry; });
        }
    }
}

// Lists points by their pattern in up to four witnesses, and leaves out pattern zero. `masks` says
// which bits have a point, and `firsts` gives the index of each word's first point.
//
// It runs twice, each time with `cursors` that start as zeros. Without a list, it only counts each
// pattern's points there. The second run is given those as `counts`.
KERNEL(sort_select, SORT_THREADS, 2, const u64* bits_0, const u64* bits_1, const u64* bits_2,
       const u64* bits_3, u32 patterns, const u64* masks, const u32* firsts, u32 words,
       u32* cursors, const u32* counts, u32* list) {
    __shared__ u32 block_places[PATTERNS];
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

    clear_counts(block_places, PATTERNS);
    u32 own_places[PATTERNS] = {};
    UNROLL
    for (u32 pattern = 1; pattern < PATTERNS; pattern++) {
        if (pattern <= patterns) {
            own_places[pattern] = atomicAdd(&block_places[pattern], __popcll(having(pattern)));
        }
    }
    __syncthreads();
    if (threadIdx.x <= patterns) {
        u32 place = atomicAdd(&cursors[threadIdx.x], block_places[threadIdx.x]);
        for (u32 lower = 1; list && lower < threadIdx.x; lower++) {
            place += counts[lower];
        }
        block_places[threadIdx.x] = place;
    }
    __syncthreads();
    if (!list || word >= words) {
        return;
    }

    u32 first = firsts[word];
    UNROLL
    for (u32 pattern = 1; pattern < PATTERNS; pattern++) {
        u32 place = block_places[pattern] + own_places[pattern];
        ROLLED
        for (u64 chosen = having(pattern); chosen != 0; chosen &= chosen - 1) {
            u64 below = ~chosen & (chosen - 1);
            list[place++] = first + __popcll(mask & below);
        }
    }
}
