// The curve kernels, for G1.

#define F Fp
#define NAME(kernel) g1_##kernel
// Blocks of 128 threads on each multiprocessor: the most that leave a point addition enough
// registers. The first is for kernels that use Xyzz, and the second for those that use WarpSum.
#define ADDER_BLOCKS 3
#define WARP_SUM_BLOCKS BLOCKS_WITH(ADDER_SHARED_BYTES, 4)

#include "columns.cuh"
#include "msm.cuh"
#include "points.cuh"
#include "subset.cuh"
