// The curve kernels, for G2.
//
// The two groups are separate modules, so that they compile side by side.

#define F Fp2
#define NAME(kernel) g2_##kernel
// Blocks of 128 threads on each multiprocessor: the most that leave a point addition enough
// registers. The first is for kernels that use Xyzz, and the second for those that use WarpSum.
#define ADDER_BLOCKS 2
#define WARP_SUM_BLOCKS BLOCKS_WITH(ADDER_SHARED_BYTES, 2)

#include "columns.cuh"
#include "msm.cuh"
#include "points.cuh"
#include "subset.cuh"
