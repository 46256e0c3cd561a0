// Adding up each column of a table of points. The rows are shared among a few slices, each with
// sums of its own, so that there are enough threads to fill the GPU.
//
// The including file defines the coordinate field F, and NAME, which gives kernels their prefix.

#include "warp_sum.cuh"

// Adds `rows` rows of `width` points to the sums. blockIdx.y is the slice.
KERNEL(NAME(add_rows), ADDER_THREADS, WARP_SUM_BLOCKS, const Affine<F>* __restrict__ table,
       u32 width, u32 rows, Stored<F>* sums) {
    u32 column = thread_index();
    // The tensor cores need the whole warp, so a thread without a column adds nothing, but stays.
    bool has_column = column < width;
    if (!__any_sync(WHOLE_WARP, has_column)) {
        return;
    }
    Stored<F>* own = sums + blockIdx.y * width + column;
    WarpSum<F> sum;
    sum.restart(has_column ? *own : Stored<F>{});
    ROLLED
    for (u32 row = blockIdx.y; row < rows; row += gridDim.y) {
        sum.add(has_column ? load_once(table + u64(row) * width + column) : Affine<F>{}, false);
    }
    if (has_column) {
        *own = sum.total();
    }
}

// Adds up each column's slices.
KERNEL(NAME(total_columns), ADDER_THREADS, ADDER_BLOCKS, const Stored<F>* sums, u32 width,
       u32 slices, Affine<F>* totals) {
    u32 column = thread_index();
    if (column >= width) {
        return;
    }
    Xyzz<F> sum = Xyzz<F>::identity();
    ROLLED
    for (u32 slice = 0; slice < slices; slice++) {
        sum = Xyzz<F>::sum(sum, reduced(sums[slice * width + column]));
    }
    totals[column] = sum.to_affine(sum.zzz.inverse());
}
