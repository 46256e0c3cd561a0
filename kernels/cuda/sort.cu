// The first half of an MSM: cutting scalars into digits, and sorting the points by digit.
//
// A counting sort straight into two million buckets would write to as many places at once, more
// than the cache holds. So entries go first to coarse bins, by the high half of the bucket's
// number, and then each bin is sorted by one block. Both steps order a tile in shared memory first,
// so that a warp writes a few runs and not 32 scattered words.
//
// Both steps take any number of blocks, so that a small grid can run beside the additions.

#include "field.cuh"
#include "select.cuh"
#include "windows.cuh"

constexpr u32 SORT_THREADS = 512;
constexpr u32 MAX_BINS = 2048;
constexpr u32 TILE_SHARE = 24;
constexpr u32 SORT_TILE = TILE_SHARE * SORT_THREADS;
// Ordering a tile, or counting digits, takes nearly all the shared memory that a block may have.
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

// Calls `visit(load(i))` for each i of a range. Loading in batches hides the loads' latency.
template <u32 BATCH, class Load, class Visit>
INLINE void for_each_item(u32 begin, u32 end, Load load, Visit visit) {
    for (u32 first = begin + threadIdx.x; first < end; first += BATCH * SORT_THREADS) {
        decltype(load(0)) batch[BATCH];
        UNROLL
        for (u32 k = 0; k < BATCH; k++) {
            batch[k] = load(min(first + k * SORT_THREADS, end - 1));
        }
        UNROLL
        for (u32 k = 0; k < BATCH; k++) {
            if (first + k * SORT_THREADS < end) {
                visit(batch[k]);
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

// Calls `visit(index, magnitude, is_negative)` with each of a scalar's `count` signed digits.
template <class Visit>
INLINE void for_each_digit(Fr scalar, u32 bits, u32 count, Visit visit) {
    Windows windows(bits, count);
    Fr integer = scalar.to_integer();
    // A scalar or its negative is less than 2^254. So 255 bits hold it, and the top window never
    // carries.
    bool is_negated = integer.limb[Fr::LIMBS - 1] >> 30;
    if (is_negated) {
        integer = -integer;
    }
    // `pending` has the next `held` bits. The top bit of the last limb is in no digit.
    u64 pending = 0;
    u32 held = 0, carry = 0, window = 0;
    UNROLL
    for (int i = 0; i < Fr::LIMBS; i++) {
        pending |= u64(integer.limb[i]) << held;
        held += 32;
        ROLLED
        for (u32 width = windows.width(window); width <= held; width = windows.width(++window)) {
            u32 value = (u32(pending) & ((1u << width) - 1)) + carry;
            pending >>= width;
            held -= width;
            carry = value > 1u << (width - 1);
            u32 magnitude = carry ? (1u << width) - value : value;
            visit(window, magnitude, carry != is_negated);
        }
    }
}

// Writes each scalar's digits, in one row of `count` for each of them, and counts those in each
// coarse bin. There is one window for each digit, or a single one for all. `cursors` has MAX_BINS
// counters for each window, and starts as zeros.
//
// A block takes `share` scalars, and must have fewer than 2^16 digits in a window. Two of its
// counters then fit in a word, and all of them in shared memory.
KERNEL(sort_digits, SORT_THREADS, TILE_BLOCKS, const Fr* __restrict__ scalars, u32 count, u32 share,
       u32 bits, u32 digit_count, u32 window_count, u32* __restrict__ digits, u32* cursors) {
    // Twelve windows have the most bins.
    __shared__ u32 pairs[12 * MAX_BINS / 2];
    Windows windows(bits, digit_count);
    u32 bins = coarse_bins(windows.width(0));
    clear_counts(pairs, window_count * bins / 2);

    u32 end = min(count, (blockIdx.x + 1) * share);
    for (u32 i = blockIdx.x * share + threadIdx.x; i < end; i += SORT_THREADS) {
        u32* place = digits + i;
        auto write = [&](u32 row, u32 magnitude, bool is_negative) {
            u32 window = min(row, window_count - 1);
            u32 counter = window * bins + ((magnitude - 1) >> fine_bits(windows.width(window)));
            if (magnitude != 0) {
                atomicAdd(&pairs[counter / 2], 1u << counter % 2 * 16);
                magnitude |= is_negative ? NEGATIVE : 0;
            }
            *place = magnitude;
            place += count;
        };
        for_each_digit(scalars[i], bits, digit_count, write);
    }
    __syncthreads();
    for (u32 counter = threadIdx.x; counter < window_count * bins; counter += SORT_THREADS) {
        if (u32 found = pairs[counter / 2] >> counter % 2 * 16 & 0xffff) {
            atomicAdd(&cursors[counter / bins * MAX_BINS + counter % bins], found);
        }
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

// Writes where the buckets of each of this block's bins start. It then calls
// `move(begin, end, buckets, cursors)` with the bin's range of `staged`, and a copy of those
// starts.
template <class Move>
INLINE void for_each_bin(const Staged* __restrict__ staged, const u32* bin_ends, u32 width,
                         u32* starts, Move move) {
    __shared__ u32 cursors[MAX_BINS / 2];
    u32 bins = coarse_bins(width);
    u32 buckets = 1u << fine_bits(width);
    for (u32 bin = blockIdx.x; bin < bins; bin += gridDim.x) {
        u32 begin = bin == 0 ? 0 : bin_ends[bin - 1];
        u32 end = bin_ends[bin];

        clear_counts(cursors, buckets);
        for_each_item<8>(
            begin, end, [&](u32 i) { return staged[i].bucket; },
            [&](u32 bucket) { atomicAdd(&cursors[bucket], 1); });
        exclusive_scan(cursors, buckets, begin);
        for (u32 bucket = threadIdx.x; bucket < buckets; bucket += SORT_THREADS) {
            starts[bin * buckets + bucket] = cursors[bucket];
        }
        if (bin == bins - 1 && threadIdx.x == 0) {
            starts[bins * buckets] = end;
        }
        __syncthreads();
        move(begin, end, buckets, cursors);
    }
}

// Sorts each bin of one window, and writes where its buckets start.
KERNEL(sort_fine, SORT_THREADS, TILE_BLOCKS, const Staged* __restrict__ staged, const u32* bin_ends,
       u32 width, u32* __restrict__ entries, u32* starts) {
    auto move = [&](u32 begin, u32 end, u32 buckets, u32* cursors) {
        for (u32 first = begin; first < end; first += SORT_TILE) {
            distribute(
                min(SORT_TILE, end - first), buckets, [&](u32 i) { return staged[first + i]; },
                [](Staged item) { return item.bucket; },
                [&](u32 bucket, u32 count) { return (cursors[bucket] += count) - count; },
                [&](u32 place, u32, Staged item) { entries[place] = item.entry; });
        }
    };
    for_each_bin(staged, bin_ends, width, starts, move);
}

// The same, but each entry goes straight to its place. That takes longer, but fewer instructions
// and half the registers, so it costs less beside the additions.
KERNEL(sort_scatter, SORT_THREADS, BLOCKS_OF(SORT_THREADS, 4), const Staged* __restrict__ staged,
       const u32* bin_ends, u32 width, u32* __restrict__ entries, u32* starts) {
    for_each_bin(staged, bin_ends, width, starts, [&](u32 begin, u32 end, u32, u32* cursors) {
        for_each_item<4>(
            begin, end, [&](u32 i) { return staged[i]; },
            [&](Staged item) { entries[atomicAdd(&cursors[item.bucket], 1)] = item.entry; });
    });
}
