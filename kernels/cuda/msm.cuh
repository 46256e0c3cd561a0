// The second half of an MSM: adding sorted points into buckets, and the bucket reduction.
//
// Every thread adds the same number of consecutive entries, wherever the buckets end, so warps
// stay full however uneven the buckets are. A thread that starts in the middle of a bucket writes
// its share to a partial sum, and `merge` adds the partial sums to their buckets afterwards.
//
// The including file defines the coordinate field F, and NAME, which gives kernels their prefix.

#include "warp_sum.cuh"
#include "windows.cuh"

// The bucket that holds entry `place`, which is `low` or a later one.
INLINE u32 find_bucket(const u32* starts, u32 low, u32 buckets, u32 place) {
    if (starts[low + 1] > place) {
        return low;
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

// An entry is a point's index, with the sign of its digit. This gives the point, with that sign.
template <class F>
INLINE Affine<Loose<F>> point_of(const Affine<F>* bases, u32 entry) {
    Affine<F> base = bases[entry & ~NEGATIVE];
    return {loose(base.x), entry & NEGATIVE ? -loose(base.y) : loose(base.y)};
}

// Adds the sorted points into their buckets. blockIdx.y is the window. Empty buckets are not
// written.
KERNEL(NAME(accumulate), ADDER_THREADS, WARP_SUM_BLOCKS, const Affine<F>* __restrict__ bases,
       const u32* __restrict__ entries, const u32* __restrict__ starts, u32 points, u32 chunk_size,
       u32 chunks, Xyzz<F>* buckets, Xyzz<F>* partials, u32* partial_buckets) {
    u32 window = blockIdx.y;
    u32 chunk = thread_index();
    Windows windows(gridDim.y);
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
        bucket = find_bucket(starts, 0, bucket_count, place);
        bucket_end = min(starts[bucket + 1], end);
        entry = entries[place];
        is_partial = starts[bucket] < place;
    }
    if (chunk < chunks) {
        partial_buckets[partial] = is_partial ? bucket : NONE;
    }

    auto take = [&] {
        Affine<Loose<F>> point = point_of(bases, entry);
        place++;
        if (place < end) {
            entry = entries[place];
        }
        return point;
    };
    if (!__any_sync(WHOLE_WARP, place < end)) {
        return;
    }
    // A bucket's first point needs no addition. The tensor cores need the whole warp, so a thread
    // that has finished goes on adding until the others have too, and its results are discarded.
    WarpSum<F> sum(take());
    ROLLED
    while (true) {
        while (place == bucket_end) {
            *(is_partial ? partials + partial : buckets + bucket) = sum.total();
            is_partial = false;
            bucket_end = NONE;
            if (place < end) {
                bucket = find_bucket(starts, bucket + 1, bucket_count, place);
                bucket_end = min(starts[bucket + 1], end);
                sum.restart(take());
            }
        }
        if (!__any_sync(WHOLE_WARP, place < end)) {
            return;
        }
        sum.add(take());
    }
}

// One level of a tree over each bucket's partial sums: adds up to `radix` of them, `stride` apart.
// The level that leaves a single sum also adds that to the bucket.
KERNEL(NAME(merge), ADDER_THREADS, ADDER_BLOCKS, const u32* starts, const u32* partial_buckets,
       u32 chunk_size, u32 chunks, u32 stride, u32 radix, Xyzz<F>* partials, Xyzz<F>* buckets) {
    u32 window = blockIdx.y;
    u32 chunk = thread_index();
    u32 bucket = chunk < chunks ? partial_buckets[window * chunks + chunk] : NONE;
    if (bucket == NONE) {
        return;
    }
    Windows windows(gridDim.y);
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
    Xyzz<F>* target = is_root ? buckets + windows.first_bucket(window) + bucket : partials + chunk;
    Xyzz<F> sum = *target;
    u32 end = min(last + 1, chunk + span);
    ROLLED
    for (u32 other = is_root ? chunk : chunk + stride; other < end; other += stride) {
        sum = Xyzz<F>::sum(sum, partials[other]);
    }
    *target = sum;
}

// The bucket reduction. Each of a window's `lanes` threads takes a range of consecutive buckets,
// and sums each bucket times its digit.
KERNEL(NAME(reduce_buckets), ADDER_THREADS, ADDER_BLOCKS, const Xyzz<F>* buckets, const u32* starts,
       u32 lanes, Xyzz<F>* sums) {
    u32 window = blockIdx.y;
    u32 lane = thread_index();
    if (lane >= lanes) {
        return;
    }
    Windows windows(gridDim.y);
    starts += windows.first_start(window);
    buckets += windows.first_bucket(window);
    u32 share = windows.buckets(window) / lanes;
    u32 first = lane * share;

    // `running` is the sum of the buckets so far, from the top down. Adding it to `weighted` at
    // every step counts the range's k-th bucket k times.
    Xyzz<F> running = Xyzz<F>::identity();
    Xyzz<F> weighted = Xyzz<F>::identity();
    ROLLED
    for (u32 bucket = first + share; bucket-- > first;) {
        if (starts[bucket] != starts[bucket + 1]) {
            running = Xyzz<F>::sum(running, buckets[bucket]);
        }
        weighted = Xyzz<F>::sum(weighted, running);
    }
    sums[window * lanes + lane] = Xyzz<F>::sum(weighted, running.times(first));
}

// Each thread sums its share of the listed points: an MSM whose scalars are all one.
KERNEL(NAME(sum_listed), ADDER_THREADS, WARP_SUM_BLOCKS, const Affine<F>* __restrict__ bases,
       const u32* __restrict__ list, const u32* count, Xyzz<F>* sums) {
    u32 end = *count;
    u32 stride = gridDim.x * blockDim.x;
    auto listed = [&](u32 place) {
        return place < end ? point_of(bases, list[place]) : Affine<Loose<F>>{};
    };
    WarpSum<F> sum(listed(thread_index()));
    ROLLED
    for (u32 place = thread_index() + stride; __any_sync(WHOLE_WARP, place < end);
         place += stride) {
        sum.add(listed(place));
    }
    sums[thread_index()] = sum.total();
}

// Shortens each row of `sums` from `length` points to `shorter`, with the same total. When one
// point is left, it goes to `totals`.
KERNEL(NAME(fold), ADDER_THREADS, ADDER_BLOCKS, Xyzz<F>* sums, u32 row_stride, u32 length,
       u32 shorter, Jacobian<F>* totals) {
    u32 lane = thread_index();
    if (lane >= shorter) {
        return;
    }
    sums += blockIdx.y * row_stride;
    Xyzz<F> sum = sums[lane];
    ROLLED
    for (u32 other = lane + shorter; other < length; other += shorter) {
        sum = Xyzz<F>::sum(sum, sums[other]);
    }
    sums[lane] = sum;
    if (shorter == 1) {
        totals[blockIdx.y] = sum.to_jacobian();
    }
}
