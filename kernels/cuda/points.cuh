// Making a key's points: from the bytes of a key file, or as multiples of the generator.
//
// The including file defines the coordinate field F, and NAME, which gives kernels their prefix.

#include "curve.cuh"

// Where point `index` is stored: in natural order, or bit-reversed to match an NTT's output.
INLINE u32 place_of(u32 index, u32 reversed_bits) {
    return reversed_bits == 0 ? index : reverse_bits(index, reversed_bits);
}

// Converts uncompressed points from a key file, numbered from `first`. `first_bad` is lowered to
// the index of any that is not on the curve.
KERNEL(NAME(decode), 128, 2, const u32* words, u32 count, u32 first, u32 reversed_bits,
       Affine<F>* points, u32* first_bad) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    Affine<F> point;
    if (!point.decode(words + u64(i) * 2 * F::LIMBS)) {
        atomicMin(first_bad, first + i);
    }
    points[place_of(first + i, reversed_bits)] = point;
}

KERNEL(NAME(encode), 128, 2, const Affine<F>* points, u32 count, u32* words) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    Affine<F> point = points[i];
    point.encode(words + u64(i) * 2 * F::LIMBS);
}

// Multiplies the generator by each scalar. `table` has a row for each `width` bits of a scalar,
// with every multiple that those bits can stand for. A thread's points share one inversion.
KERNEL(NAME(multiply), 128, ADDER_BLOCKS, const Affine<F>* __restrict__ table, u32 width,
       const Fr* scalars, u32 count, u32 first, u32 reversed_bits, Affine<F>* points) {
    // Eight in G1 and four in G2. More would need a larger stack than any other kernel.
    constexpr u32 BATCH = 8 * Fp::LIMBS / F::LIMBS;
    u32 begin = thread_index() * BATCH;
    if (begin >= count) {
        return;
    }
    u32 batch = min(BATCH, count - begin);
    Xyzz<F> sums[BATCH];
    F products_before[BATCH];
    F product = F::one();
    ROLLED
    for (u32 i = 0; i < batch; i++) {
        Fr scalar = scalars[begin + i].to_integer();
        Xyzz<F> sum = Xyzz<F>::identity();
        ROLLED
        for (u32 bit = 0, row = 0; bit < 256; bit += width, row++) {
            u32 digit = scalar.limb[bit / 32] >> (bit % 32) & ((1u << width) - 1);
            Affine<F> multiple = table[row << width | digit];
            sum.add(multiple);
        }
        sums[i] = sum;
        products_before[i] = product;
        if (!sum.is_identity()) {
            product = F::product(product, sum.zzz);
        }
    }

    F inverse = product.inverse();
    ROLLED
    for (u32 i = batch; i-- > 0;) {
        F zzz_inverse = F::zero();
        if (!sums[i].is_identity()) {
            zzz_inverse = F::product(inverse, products_before[i]);
            inverse = F::product(inverse, sums[i].zzz);
        }
        points[place_of(first + begin + i, reversed_bits)] = sums[i].to_affine(zzz_inverse);
    }
}
