// The fields of the coordinates, for loops in which a whole warp multiplies together.
//
// The integer multiplier limits the speed of a point addition, and half of its work in a Montgomery
// product is the reduction, a division by 2^384. That division is linear: it is the sum of the
// product's low bytes, each times a precomputed residue. So the tensor cores divide by 2^352, and
// the multiplier only by the last 2^32.
#pragma once

#include "fp2.cuh"
#include "tensor.cuh"
#include "wide.cuh"

// The threads of a block that uses these fields.
constexpr u32 ADDER_THREADS = 128;
// The shared memory of a block that sums points: four base field elements and four quads for each
// thread, and a little padding.
constexpr u32 ADDER_SHARED_BYTES = ADDER_THREADS * (4 * sizeof(Fp) + 4 * sizeof(Quad)) + 256;

// The words of a product that the tensor cores divide away.
constexpr int FOLDED_WORDS = Fp::LIMBS - 1;

// Row i is 2^(8i - 352), modulo the modulus. The four rows past the folded bytes are zero.
INLINE constexpr Rows<3> folding_rows() {
    Rows<3> rows = {};
    u32 residue[Fp::LIMBS] = {1};
    for (int row = 4 * FOLDED_WORDS - 1; row >= 0; row--) {
        u32 factor = residue[0] * FpParams::MINUS_INVERSE & 0xff;
        u64 carry = 0;
        for (int i = 0; i < Fp::LIMBS; i++) {
            carry += residue[i] + u64(factor) * FP_MODULUS[i];
            if (i > 0) {
                residue[i - 1] |= u32(carry) << 24;
            }
            residue[i] = u32(carry) >> 8;
            carry >>= 32;
        }
        residue[Fp::LIMBS - 1] |= u32(carry) << 24;
        rows.set(row, residue);
    }
    return rows;
}

__device__ constexpr Rows<3> FOLDING_ROWS = folding_rows();

// An element in the Montgomery form of `Fp`, but lazily reduced ("loose"): it is only less than
// twice the modulus, so products skip their last subtraction. All threads of a warp must reach a
// product together.
//
// Products are calls, so that a point addition stays in the multiprocessor's instruction cache.
struct alignas(16) WarpFp {
    static constexpr int LIMBS = Fp::LIMBS;

    u32 limb[LIMBS];

    // Zero has two representations, 0 and p. This is true only for 0. Negating 0 gives 0, so the
    // test suffices for the coordinates of a key's points.
    INLINE bool is_zero() const { return Fp::from_limbs(limb).is_zero(); }

    INLINE WarpFp operator+(const WarpFp& other) const {
        WarpFp sum;
        add_words<LIMBS>(limb, other.limb, sum.limb);
        bring_below<LIMBS>(sum.limb, FP_TWICE_MODULUS);
        return sum;
    }

    INLINE WarpFp operator-(const WarpFp& other) const {
        WarpFp difference;
        subtract_modulo<LIMBS>(limb, other.limb, FP_TWICE_MODULUS, difference.limb);
        return difference;
    }

    INLINE WarpFp operator-() const { return WarpFp{} - *this; }

    INLINE WarpFp operator*(const WarpFp& other) const { return product(*this, other); }

    INLINE WarpFp squared() const { return square(*this); }

    // a * b + c * d, with one reduction.
    INLINE static WarpFp dot(const WarpFp& a, const WarpFp& b, const WarpFp& c, const WarpFp& d) {
        return reduce(Wide<LIMBS>::dot(a.limb, b.limb, c.limb, d.limb));
    }

    OUTLINE static WarpFp product(WarpFp a, WarpFp b) {
        return reduce(Wide<LIMBS>::product(a.limb, b.limb));
    }

    // The Montgomery reduction of a product of 2 * LIMBS words.
    //
    // With p the modulus, the product is less than 9p^2, and p less than 2^384 / 9.8. The weighted
    // sum is less than 2^14 p. So the result is less than (0.92 + 2^-18 + 1) p.
    INLINE static WarpFp reduce(const u32* words) {
        u32 low[LIMBS];
        UNROLL
        for (int i = 0; i < LIMBS; i++) {
            // The last word meets rows of zeros, so any value would do. Passing the top word makes
            // the assembler finish the whole product first, which needs fewer registers.
            low[i] = words[i < FOLDED_WORDS ? i : 2 * LIMBS - 1];
        }
        Montgomery<FpParams> sum(weighted_sum<ADDER_THREADS>(FOLDING_ROWS, low));
        sum.add(words + FOLDED_WORDS);
        sum.reduce();
        WarpFp result;
        sum.finish(result.limb);
        return result;
    }

    INLINE static WarpFp reduce(const Wide<LIMBS>& product) {
        u32 words[2 * LIMBS];
        product.finish(words);
        return reduce(words);
    }

private:
    OUTLINE static WarpFp square(WarpFp a) { return reduce(Wide<LIMBS>::square(a.limb)); }
};

using WarpFp2 = Complex<WarpFp>;

// Karatsuba's product. Its three whole products are combined before they are reduced, so it needs
// only two reductions.
OUTLINE static WarpFp2 karatsuba(WarpFp2 a, WarpFp2 b) {
    constexpr int N = Fp::LIMBS;
    u32 a_sum[N], b_sum[N], real[2 * N], imaginary[2 * N], subtrahend[2 * N];
    add_words<N>(a.real.limb, a.imaginary.limb, a_sum);
    add_words<N>(b.real.limb, b.imaginary.limb, b_sum);
    Wide<N>::product(a_sum, b_sum).finish(imaginary);
    Wide<N>::product(a.real.limb, b.real.limb).finish(real);
    subtract_words<2 * N>(imaginary, real, imaginary);
    Wide<N>::product(a.imaginary.limb, b.imaginary.limb).finish(subtrahend);
    subtract_words<2 * N>(imaginary, subtrahend, imaginary);
    subtract_words<2 * N>(real, subtrahend, real);

    // The real part lies between -4p^2 and 4p^2. Adding 2^383 p, which is between 4p^2 and 5p^2,
    // makes it positive.
    u32 offset[N + 1];
    UNROLL
    for (int i = 0; i <= N; i++) {
        offset[i] = (i > 0 ? FP_MODULUS[i - 1] >> 1 : 0) | (i < N ? FP_MODULUS[i] << 31 : 0);
    }
    add_words<N + 1>(real + N - 1, offset, real + N - 1);
    return {WarpFp::reduce(real), WarpFp::reduce(imaginary)};
}

// As `Complex::squared`, but the sums need not be brought below 2p first.
OUTLINE static WarpFp2 lazy_square(WarpFp2 a) {
    constexpr int N = Fp::LIMBS;
    u32 sum[N], doubled[N];
    add_words<N>(a.real.limb, a.imaginary.limb, sum);
    add_words<N>(a.real.limb, a.real.limb, doubled);
    WarpFp difference = a.real - a.imaginary;
    return {WarpFp::reduce(Wide<N>::product(sum, difference.limb)),
            WarpFp::reduce(Wide<N>::product(doubled, a.imaginary.limb))};
}

template <>
INLINE WarpFp2 WarpFp2::operator*(const WarpFp2& other) const {
    return karatsuba(*this, other);
}

template <>
INLINE WarpFp2 WarpFp2::squared() const {
    return lazy_square(*this);
}

INLINE WarpFp loose(const Fp& value) {
    WarpFp result;
    UNROLL
    for (int i = 0; i < Fp::LIMBS; i++) {
        result.limb[i] = value.limb[i];
    }
    return result;
}

INLINE WarpFp2 loose(const Fp2& value) {
    return {loose(value.real), loose(value.imaginary)};
}

// The negative of a value, without a test for zero. For zero it gives 2p, which is out of range.
INLINE WarpFp negated_nonzero(const WarpFp& value) {
    WarpFp result;
    subtract_words<Fp::LIMBS>(FP_TWICE_MODULUS, value.limb, result.limb);
    return result;
}

INLINE WarpFp2 negated_nonzero(const WarpFp2& value) {
    return -value;
}

INLINE Fp reduced(const WarpFp& value) {
    Fp result = Fp::from_limbs(value.limb);
    bring_below<Fp::LIMBS>(result.limb, FP_MODULUS);
    return result;
}

INLINE Fp2 reduced(const WarpFp2& value) {
    return {reduced(value.real), reduced(value.imaginary)};
}

// A quick test on the lowest limb. It is true for zero, and for 2 in 2^32 other elements.
INLINE bool may_be_zero(const WarpFp& value) {
    return value.limb[0] == 0 || value.limb[0] == FP_MODULUS[0];
}

INLINE bool may_be_zero(const WarpFp2& value) {
    return may_be_zero(value.real) && may_be_zero(value.imaginary);
}

// The lazily reduced form of the field F: WarpFp for Fp, and WarpFp2 for Fp2.
template <class F>
using Loose = decltype(loose(F{}));
