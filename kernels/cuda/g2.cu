// The curve kernels, for G2.
//
// The two groups are separate modules, so that they compile side by side.

#define F Fp2
#define NAME(kernel) g2_##kernel
// As many blocks of 128 threads as leave an addition the registers that it needs.
#define ADDER_BLOCKS 2
#define WARP_SUM_BLOCKS 2

#include "msm.cuh"
#include "points.cuh"
