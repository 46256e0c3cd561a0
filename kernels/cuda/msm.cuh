// The second half of an MSM: adding sorted points into buckets, and the bucket reduction. Each
// launch has a row of blocks for each of some windows, which have `bits` bits between them.
//
// Every thread adds the same number of consecutive entries, wherever the buckets end, so warps
// stay full however uneven the buckets are. A thread that starts in the middle of a bucket writes
// its share to a partial sum, and `merge` adds the partial sums to their buckets afterwards.
//
// The including file defines the coordinate field F, and NAME, which gives kernels their prefix.

#include "warp_sum.cuh"
#include "windows.cuh"

// The bucket that holds entry `place`, which is `low` or a later one. The first NEAR buckets are
// tried in turn, since a binary search waits for memory at every step.
template <u32 NEAR>
INLINE u32 find_bucket(const u32* starts, u32 low, u32 buckets, u32 place) {
    for (u32 next = low + 1; next <= low + NEAR; next++) {
        if (starts[next] > place) {
            return next - 1;
        }
    }
    u32 high = buckets;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (starts[middle] <= place) {
            low = middle;
        } else {
            high = middle;
        }
    }
    return low;
}

// Adds the sorted points into their buckets. An entry is a point's index, with the sign of its
// digit. Buckets without an entry are not written.
//
// With CONTINUES, the buckets already hold the sums of earlier points. Each then has only a few
// entries, and many have none.
template <bool CONTINUES>
INLINE void add_into_buckets(const Affine<F>* __restrict__ bases, const u32* __restrict__ entries,
                             const u32* __restrict__ starts, u32 bits, u32 points, u32 chunk_size,
                             u32 chunks, Stored<F>* buckets, Stored<F>* partials,
                             u32* partial_buckets) {
    constexpr u32 NEAR = CONTINUES ? 6 : 1;
    u32 window = blockIdx.y;
    u32 chunk = thread_index();
    Windows windows(bits, gridDim.y);
    u32 bucket_count = windows.buckets(window);
    entries += u64(window) * points;
    starts += windows.first_start(window);
    buckets += windows.first_bucket(window);

    u32 place = chunk * chunk_size;
    u32 end = min(place + chunk_size, starts[bucket_count]);
    u32 partial = window * chunks + chunk;
    u32 bucket = 0;
    u32 bucket_end = NONE;
    u32 entry = 0;
    bool is_partial = false;
    if (place < end) {
        bucket = find_bucket<1>(starts, 0, bucket_count, place);
        bucket_end = min(starts[bucket + 1], end);
        entry = entries[place];
        is_partial = starts[bucket] < place;
    }
    if (chunk < chunks) {
        partial_buckets[partial] = is_partial ? bucket : NONE;
    }

    // Loads the current entry's point, and starts loading the next entry.
    Affine<F> point;
    bool is_negative;
    auto take = [&] {
        point = load_once(bases + (entry & ~NEGATIVE));
        is_negative = entry & NEGATIVE;
        place++;
        if (place < end) {
            entry = entries[place];
        }
    };
    if (!__any_sync(WHOLE_WARP, place < end)) {
        return;
    }
    // A bucket's first point needs no addition. The tensor cores need the whole warp, so a thread
    // that has finished goes on adding until the others have too, and its results are discarded.
    WarpSum<F> sum;
    auto open_bucket = [&] {
        if (CONTINUES && !is_partial && place < end) {
            Stored<F> earlier = buckets[bucket];
            if (!earlier.is_identity()) {
                sum.restart(earlier);
                return;
            }
        }
        take();
        sum.restart(point, is_negative);
    };
    open_bucket();
    ROLLED
    while (true) {
        while (place == bucket_end) {
            *(is_partial ? partials + partial : buckets + bucket) = sum.total();
            is_partial = false;
            bucket_end = NONE;
            if (place < end) {
                bucket = find_bucket<NEAR>(starts, bucket + 1, bucket_count, place);
                bucket_end = min(starts[bucket + 1], end);
                open_bucket();
            }
        }
        if (!__any_sync(WHOLE_WARP, place < end)) {
            return;
        }
        take();
        sum.add(point, is_negative);
    }
}

// Overwrites the buckets.
KERNEL(NAME(accumulate), ADDER_THREADS, WARP_SUM_BLOCKS, const Affine<F>* __restrict__ bases,
       const u32* __restrict__ entries, const u32* __restrict__ starts, u32 bits, u32 points,
       u32 chunk_size, u32 chunks, Stored<F>* buckets, Stored<F>* partials, u32* partial_buckets) {
    add_into_buckets<false>(bases, entries, starts, bits, points, chunk_size, chunks, buckets,
                            partials, partial_buckets);
}

// Adds to what the buckets hold.
KERNEL(NAME(accumulate_more), ADDER_THREADS, WARP_SUM_BLOCKS, const Affine<F>* __restrict__ bases,
       const u32* __restrict__ entries, const u32* __restrict__ starts, u32 bits, u32 points,
       u32 chunk_size, u32 chunks, Stored<F>* buckets, Stored<F>* partials, u32* partial_buckets) {
    add_into_buckets<true>(bases, entries, starts, bits, points, chunk_size, chunks, buckets,
                           partials, partial_buckets);
}

// One level of a tree over each bucket's partial sums: adds up to `radix` of them, `stride` apart.
// The level that leaves a single sum also adds that to the bucket.
KERNEL(NAME(merge), ADDER_THREADS, ADDER_BLOCKS, const u32* starts, const u32* partial_buckets,
       u32 bits, u32 chunk_size, u32 chunks, u32 stride, u32 radix, Stored<F>* partials,
       Stored<F>* buckets) {
    u32 window = blockIdx.y;
    u32 chunk = thread_index();
    u32 bucket = chunk < chunks ? partial_buckets[window * chunks + chunk] : NONE;
    if (bucket == NONE) {
        return;
    }
    Windows windows(bits, gridDim.y);
    starts += windows.first_start(window);
    partials += window * chunks;
    u32 first = starts[bucket] / chunk_size + 1;
    u32 last = (starts[bucket + 1] - 1) / chunk_size;
    u32 span = stride * radix;
    bool already_merged = stride > 1 && last - first < stride;
    if (already_merged || (chunk - first) % span != 0) {
        return;
    }

    bool is_root = last - first < span;
    Stored<F>* target =
        is_root ? buckets + windows.first_bucket(window) + bucket : partials + chunk;
    Xyzz<F> sum = reduced(*target);
    u32 end = min(last + 1, chunk + span);
    ROLLED
    for (u32 other = is_root ? chunk : chunk + stride; other < end; other += stride) {
        sum = Xyzz<F>::sum(sum, reduced(partials[other]));
    }
    *target = loose(sum);
}

// What the bucket reduction keeps of a range of consecutive buckets: the sum of its k-th bucket
// times k, and the plain sum times the range's length.
struct Range {
    Stored<F> weighted, scaled;
};

// The first step of the bucket reduction. Each of a window's `lanes` threads takes one range.
// `starts` shows which buckets were written, and is null if all were.
KERNEL(NAME(reduce_buckets), ADDER_THREADS, WARP_SUM_BLOCKS, const Stored<F>* buckets,
       const u32* starts, u32 bits, u32 lanes, Range* ranges) {
    u32 window = blockIdx.y;
    u32 lane = thread_index();
    Windows windows(bits, gridDim.y);
    u32 first_start = windows.first_start(window);
    auto is_written = [&](u32 bucket) {
        return !starts || starts[first_start + bucket] != starts[first_start + bucket + 1];
    };
    buckets += windows.first_bucket(window);
    u32 share = windows.buckets(window) / lanes;
    // The tensor cores need the whole warp, so a thread without a range adds nothing, but stays.
    bool has_range = lane < lanes;
    if (!__any_sync(WHOLE_WARP, has_range)) {
        return;
    }

    // `running` is the sum of the buckets so far, from the top down. Adding it to `weighted` after
    // each bucket counts the k-th bucket k times. The two take turns in the one WarpSum.
    Stored<F> sums[2] = {};
    Stored<F>&weighted = sums[0], &running = sums[1];
    WarpSum<F> sum;
    sum.restart(running);
    ROLLED
    for (u32 step = 2 * share; step-- > 0;) {
        u32 bucket = lane * share + step / 2;
        const Stored<F>* term = &weighted;
        if (step % 2 == 1) {
            term = has_range && is_written(bucket) ? buckets + bucket : nullptr;
        }
        sum.add(term);
        sums[step % 2] = sum.total();
        if (step % 2 == 0) {
            sum.restart(running);
        }
    }
    if (has_range) {
        Xyzz<F> scaled = reduced(running);
        ROLLED
        for (u32 length = 1; length < share; length *= 2) {
            scaled = Xyzz<F>::doubled(scaled);
        }
        ranges[window * lanes + lane] = {weighted, loose(scaled)};
    }
}

// One level of a tree over each window's ranges: joins each pair that is `stride` apart, into the
// lower one. The last level writes the windows' `totals`.
//
// So few additions cannot fill the GPU, and their latency counts. So even blocks compute
// `weighted`, and odd blocks `scaled`.
KERNEL(NAME(join_ranges), ADDER_THREADS, ADDER_BLOCKS, Range* ranges, u32 lanes, u32 stride,
       Jacobian<F>* totals) {
    u32 lane = (blockIdx.x / 2 * ADDER_THREADS + threadIdx.x) * 2 * stride;
    if (lane >= lanes) {
        return;
    }
    Range &lower = ranges[blockIdx.y * lanes + lane], &upper = (&lower)[stride];
    bool is_weighted = blockIdx.x % 2 == 0;
    Stored<F>& target = is_weighted ? lower.weighted : lower.scaled;
    Xyzz<F> sum = Xyzz<F>::sum(reduced(target), reduced(upper.scaled));
    sum = is_weighted ? Xyzz<F>::sum(sum, reduced(upper.weighted)) : Xyzz<F>::doubled(sum);
    target = loose(sum);
    if (is_weighted && 2 * stride == lanes) {
        totals[blockIdx.y] = sum.to_jacobian();
    }
}
