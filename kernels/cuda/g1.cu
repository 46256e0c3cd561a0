// The curve kernels, for G1.

#define F Fp
#define NAME(kernel) g1_##kernel
// As many blocks of 128 threads as leave an addition the registers that it needs.
#define ADDER_BLOCKS 3
#define WARP_SUM_BLOCKS 4

#include "msm.cuh"
#include "points.cuh"
