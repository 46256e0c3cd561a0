// A scalar that a whole warp multiplies by, on the tensor cores.
//
// Multiplying by a fixed factor is linear: the product is the sum of the other operand's bytes,
// each times a precomputed residue. The integer multiplier then does only one step of a Montgomery
// reduction, a sixteenth of its usual work.
#pragma once

#include "field.cuh"
#include "tensor.cuh"

class WarpFactor {
    // Row i is the factor times 2^(8i + 32), as an integer below the modulus.
    Rows<2> rows;

public:
    INLINE void set(const Fr& factor) {
        rows = {};
        Fr residue = factor * Fr{{0, 1}};
        ROLLED
        for (int row = 0; row < 4 * Fr::LIMBS; row++) {
            rows.set(row, residue.limb);
            ROLLED
            for (int bit = 0; bit < 8; bit++) {
                residue = residue + residue;
            }
        }
    }

    // All threads of a warp must call together, on one factor, in a block of THREADS.
    template <u32 THREADS>
    INLINE Fr times(const Fr& value) const {
        Montgomery<FrParams> sum(weighted_sum<THREADS / WARP>(rows, value.limb));
        sum.reduce();
        return Fr::finish(sum);
    }
};
