// Montgomery products in BLS12-381's base field, computed on different units of the card.
//
// Every method takes and gives a `WarpFp`, so its time includes any change of representation.
#pragma once

#include "../../cuda/warp_field.cuh"

// The integer multiplier alone. This is the reference for the others' results.
struct Integer {
    INLINE static WarpFp product(const WarpFp& a, const WarpFp& b) {
        return loose(Fp::from_limbs(a.limb) * Fp::from_limbs(b.limb));
    }
};

// What the prover does: the integer multiplier multiplies, and the tensor cores reduce.
struct Tensor {
    using Product = Wide<Fp::LIMBS>;

    INLINE static WarpFp product(const WarpFp& a, const WarpFp& b) {
        return WarpFp::reduce(Product::product(a.limb, b.limb));
    }

    INLINE static WarpFp square(const WarpFp& a) { return WarpFp::reduce(Product::square(a.limb)); }

    INLINE static WarpFp dot(const WarpFp& a, const WarpFp& b, const WarpFp& c, const WarpFp& d) {
        return WarpFp::dot(a, b, c, d);
    }
};

// Emmart's method splits the product of two limbs exactly, with two fused multiply-adds: the first
// rounds the low half away, and the second recovers it. Here an element has eight limbs of 48 bits.
//
// One factor is held as a subnormal double, whose bits are the integer itself. Both halves of a
// product then come out as integers too, and only the other factor has to be converted.
constexpr int DIGITS = 8;
constexpr u64 DIGIT_MASK = (1ull << 48) - 1;

// 2^100 in units of the least subnormal. Its last place is 2^48, and 16 products fit on top of it.
constexpr double BIAS = 0x1p-974;

__constant__ double MODULUS_DIGITS[DIGITS] = {
    0xffffffffaaab, 0xb153ffffb9fe, 0xf6241eabfffe, 0x6730d2a0f6b0,
    0x4b84f38512bf, 0x434bacd76477, 0xe69a4b1ba7b6, 0x1a0111ea397f,
};

// -1 / modulus, modulo 2^48.
constexpr double MINUS_INVERSE_DIGIT = 0xfffcfffcfffd;

INLINE u64 bits_of(double value) {
    return __double_as_longlong(value);
}

INLINE double from_bits(u64 bits) {
    return __longlong_as_double(bits);
}

// An element's limbs of 48 bits, in both forms. The compiler drops the form that is not used.
struct Digits {
    double subnormal[DIGITS], plain[DIGITS];

    INLINE explicit Digits(const WarpFp& value) {
        UNROLL
        for (int i = 0; i < DIGITS; i++) {
            const u32* words = value.limb + i / 2 * 3;
            u32 low = i % 2 ? __funnelshift_r(words[1], words[2], 16) : words[0];
            auto with_exponent = [&](u32 exponent) {
                u32 high = __byte_perm(words[1 + i % 2], exponent, i % 2 ? 0x7632 : 0x7610);
                return __hiloint2double(high, low);
            };
            subnormal[i] = with_exponent(0);
            plain[i] = with_exponent(0x43300000) - 0x1p52;
        }
    }
};

INLINE void pack_digits(const u64* digits, int count, u32* words) {
    UNROLL
    for (int i = 0; i < count / 2; i++) {
        u64 even = digits[2 * i], odd = digits[2 * i + 1];
        words[3 * i] = u32(even);
        words[3 * i + 1] = __byte_perm(u32(even >> 32), u32(odd), 0x5410);
        words[3 * i + 2] = __funnelshift_r(u32(odd), u32(odd >> 32), 16);
    }
}

// The sum of one column of a schoolbook product. The high halves add up inside the multiply-adds.
// The low halves are added by the FP64 units if FLOAT_SUMS is set, and otherwise as integers.
template <bool FLOAT_SUMS>
struct Column {
    double high = BIAS;
    u64 low = 0, carry = 0;

    INLINE void add(double subnormal, double plain) {
        double next = __fma_rz(subnormal, plain, high);
        double rest = __fma_rz(subnormal, plain, high - next);
        high = next;
        low = FLOAT_SUMS ? bits_of(from_bits(low) + rest) : low + bits_of(rest);
    }

    // Adds the terms of a * b that fall in column k.
    INLINE void add_product(const double* subnormal, const double* plain, int k) {
        UNROLL
        for (int i = 0; i < DIGITS; i++) {
            if (k - i >= 0 && k - i < DIGITS) {
                add(subnormal[i], plain[k - i]);
            }
        }
    }

    // Makes room for 16 more products.
    INLINE void flush() {
        carry += bits_of(high) - bits_of(BIAS);
        high = BIAS;
    }

    // Moves to the next column. The low 48 bits of the result are this column's digit.
    INLINE u64 advance() {
        flush();
        u64 digit = low;
        low = (low >> 48) + carry;
        carry = 0;
        return digit;
    }
};

enum class Reduction { TENSOR_CORES, FP64 };

// The FP64 units multiply, and either they or the tensor cores reduce.
template <Reduction REDUCTION, bool FLOAT_SUMS>
struct Emmart {
    static_assert(REDUCTION == Reduction::TENSOR_CORES || !FLOAT_SUMS, "a sum could pass 2^53");

    using Sum = Column<FLOAT_SUMS>;

    INLINE static WarpFp product(const WarpFp& a, const WarpFp& b) {
        Digits x(a), y(b);
        return reduce([&](Sum& sum, int k) { sum.add_product(x.subnormal, y.plain, k); });
    }

    INLINE static WarpFp square(const WarpFp& a) {
        Digits x(a);
        return reduce([&](Sum& sum, int k) {
            UNROLL
            for (int i = 0; i < DIGITS; i++) {
                int j = k - i;
                if (j >= i && j < DIGITS) {
                    sum.add(x.subnormal[i], i == j ? x.plain[j] : 2 * x.plain[j]);
                }
            }
        });
    }

    INLINE static WarpFp dot(const WarpFp& a, const WarpFp& b, const WarpFp& c, const WarpFp& d) {
        Digits w(a), x(b), y(c), z(d);
        return reduce([&](Sum& sum, int k) {
            sum.add_product(w.subnormal, x.plain, k);
            sum.add_product(y.subnormal, z.plain, k);
            sum.flush();
        });
    }

private:
    // Reduces the product whose column k `add_terms(sum, k)` adds.
    template <class AddTerms>
    INLINE static WarpFp reduce(AddTerms add_terms) {
        Sum sum;
        u64 digits[2 * DIGITS];
        [[maybe_unused]] double factors[DIGITS];
        UNROLL
        for (int k = 0; k < 2 * DIGITS; k++) {
            add_terms(sum, k);
            if constexpr (REDUCTION == Reduction::FP64) {
                add_multiple_of_modulus(sum, factors, k);
            }
            digits[k] = sum.advance();
        }
        if constexpr (REDUCTION == Reduction::FP64) {
            WarpFp result;
            pack_digits(digits + DIGITS, DIGITS, result.limb);
            return result;
        } else {
            u32 words[2 * Fp::LIMBS];
            pack_digits(digits, 2 * DIGITS, words);
            return WarpFp::reduce(words);
        }
    }

    // Adds column k of factors * modulus. In the low half it also picks the factor that clears it.
    INLINE static void add_multiple_of_modulus(Sum& sum, double* factors, int k) {
        UNROLL
        for (int i = 0; i < DIGITS; i++) {
            if (i == k) {
                double digit = from_bits(sum.low & DIGIT_MASK);
                double high = __fma_rz(digit, MINUS_INVERSE_DIGIT, BIAS);
                factors[i] = __fma_rz(digit, MINUS_INVERSE_DIGIT, BIAS - high);
            }
            if (k - i >= 0 && k - i < DIGITS) {
                sum.add(factors[i], MODULUS_DIGITS[k - i]);
            }
        }
    }
};

using Fp64 = Emmart<Reduction::FP64, false>;
using Hybrid = Emmart<Reduction::TENSOR_CORES, false>;
using FloatSumHybrid = Emmart<Reduction::TENSOR_CORES, true>;
