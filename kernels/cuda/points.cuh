// Making a key's points: from the bytes of a key file, or as multiples of other points.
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

// Computes this thread's batch of `count` points by `make(index)`, and gives each one's affine form
// to `store(index, point)`. A batch shares one inversion.
template <class Make, class Store>
INLINE void make_affine(u32 count, Make make, Store store) {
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
        sums[i] = make(begin + i);
        products_before[i] = product;
        if (!sums[i].is_identity()) {
            product = F::product(product, sums[i].zzz);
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
        store(begin + i, sums[i].to_affine(zzz_inverse));
    }
}

// Multiplies the generator by each scalar. `table` has a row for each `width` bits of a scalar,
// with every multiple that those bits can stand for.
KERNEL(NAME(multiply), 128, ADDER_BLOCKS, const Affine<F>* __restrict__ table, u32 width,
       const Fr* scalars, u32 count, u32 first, u32 reversed_bits, Affine<F>* points) {
    auto multiple = [&](u32 index) {
        Fr scalar = scalars[index].to_integer();
        Xyzz<F> sum = Xyzz<F>::identity();
        ROLLED
        for (u32 bit = 0, row = 0; bit < 256; bit += width, row++) {
            u32 digit = scalar.limb[bit / 32] >> (bit % 32) & ((1u << width) - 1);
            Affine<F> term = table[row << width | digit];
            sum.add(term);
        }
        return sum;
    };
    make_affine(count, multiple, [&](u32 index, const Affine<F>& point) {
        points[place_of(first + index, reversed_bits)] = point;
    });
}

// Doubles each point this many times.
KERNEL(NAME(double), 128, ADDER_BLOCKS, const Affine<F>* points, u32 count, u32 times,
       Affine<F>* doubled) {
    auto multiple = [&](u32 index) {
        Xyzz<F> result = Xyzz<F>::from(points[index]);
        ROLLED
        for (u32 i = 0; i < times; i++) {
            result = Xyzz<F>::doubled(result);
        }
        return result;
    };
    make_affine(count, multiple,
                [&](u32 index, const Affine<F>& point) { doubled[index] = point; });
}
