// Cutting a scalar into digits for the method of Gallant, Lambert and Vanstone (GLV).
//
// G1 has a cube root of unity w that costs one product: w * (x, y) = (beta * x, y). A scalar is
// a + b * w for some a and b of half its length, so multiplying by it takes half the doublings. Its
// digits have the same form. The six units, which are 1, w, w^2 and their negatives, cost next to
// nothing, so one table entry serves six digits.
#pragma once

#include "field.cuh"

// beta and beta^2, in Montgomery form.
__constant__ constexpr u32 BETA_POWERS[2][12] = {
    {0x8671f071, 0xcd03c9e4, 0x1fcda5d2, 0x5dab2246, 0xd3851b95, 0x587042af, 0x01bacb9e, 0x8eb60ebe,
     0x83d050d2, 0x03f97d6e, 0x54638741, 0x18f02065},
    {0x798a64e8, 0x30f1361b, 0x7ece5a2a, 0xf3b8ddab, 0xc61577f7, 0x16a8ca3a, 0x74fd029b, 0xc26a2ff8,
     0x60701c6e, 0x3636b766, 0x241b6160, 0x051ba4ab},
};
// w as a scalar, and 2^288 / w.
__constant__ constexpr u32 CUBE_ROOT[4] = {0xffffffff, 0x00000000, 0x0001a402, 0xac45a401};
__constant__ constexpr u32 CUBE_ROOT_RECIPROCAL[6] = {
    0x389f49a7, 0xf6cfee30, 0x63f6e522, 0xe01faadd, 0x7c6becf1, 0x00000001,
};

// a + b * w has a modulus below 2^127.3, and no digit has more than 4.4. So nothing is left of a
// scalar after the digit of 2^128.
constexpr int MAX_DIGITS = 129;
constexpr int MAX_ENTRIES = 11;

// A table entry times a unit, or zero. The encoding must match `recoding.rs`.
struct Digit {
    unsigned char code;

    INLINE bool is_zero() const { return code == 0; }
    INLINE bool is_negative() const { return code & 1; }
    // The power of w.
    INLINE u32 rotation() const { return code >> 1 & 3; }
    // How many entries the table needs for this digit. The last of them is its own.
    INLINE u32 entries() const { return code >> 3; }
};

// A set of digits, and the rule that chooses among them. `recoding.rs` makes it.
struct Recoding {
    // Only every stride-th bit can have a digit.
    u32 stride;
    // Each table entry is the one before plus a unit times the point. These are the digits of the
    // units, each divided by the one before.
    u32 steps[MAX_ENTRIES];
    // For a and b modulo 8: the digit, and in the next two bytes its own a and b.
    u32 choices[8][8];
};

// The whole product of two integers.
template <int A, int B>
INLINE void multiply_words(const u32* a, const u32* b, u32 (&product)[A + B]) {
    UNROLL
    for (int i = 0; i < A; i++) {
        u64 carry = 0;
        UNROLL
        for (int j = 0; j < B; j++) {
            carry += u64(a[i]) * b[j] + (i == 0 ? 0 : product[i + j]);
            product[i + j] = u32(carry);
            carry >>= 32;
        }
        product[i + B] = u32(carry);
    }
}

// A signed integer of 128 bits: a or b.
struct HalfScalar {
    u32 word[4];

    INLINE bool is_zero() const { return (word[0] | word[1] | word[2] | word[3]) == 0; }

    INLINE void subtract_and_halve(signed char small) {
        u32 sign = small < 0 ? ~0u : 0;
        u32 extended[4] = {u32(small), sign, sign, sign};
        subtract_words<4>(word, extended, word);
        UNROLL
        for (int i = 0; i < 3; i++) {
            word[i] = __funnelshift_r(word[i], word[i + 1], 1);
        }
        word[3] = u32(int(word[3]) >> 1);
    }
};

// A scalar as a sum of digits times powers of two.
struct Digits {
    Digit at[MAX_DIGITS];
    int length = 0;
    // How many table entries they need.
    u32 entries = 0;
    // Whether they are the digits of the scalar's negative.
    bool is_negated;

    INLINE Digits(const Fr& scalar, const Recoding& recoding) {
        Fr integer = scalar.to_integer(), negative = -integer, unused;
        is_negated = subtract_words<Fr::LIMBS>(negative.limb, integer.limb, unused.limb) != 0;
        integer = is_negated ? negative : integer;

        // b is the nearest integer to scalar / w, so neither a nor b exceeds w / 2 by much.
        u32 quotient[14], multiple[8];
        multiply_words<8, 6>(integer.limb, CUBE_ROOT_RECIPROCAL, quotient);
        u32 rounding[4] = {quotient[8] >> 31};
        HalfScalar a, b;
        add_words<4>(quotient + 9, rounding, b.word);
        multiply_words<4, 4>(b.word, CUBE_ROOT, multiple);
        subtract_words<4>(integer.limb, multiple, a.word);

        ROLLED
        for (u32 gap = 0; length < MAX_DIGITS && !(a.is_zero() && b.is_zero()); length++) {
            u32 choice = gap == 0 ? recoding.choices[a.word[0] % 8][b.word[0] % 8] : 0;
            gap = (gap == 0 ? recoding.stride : gap) - 1;
            Digit digit = {static_cast<unsigned char>(choice)};
            at[length] = digit;
            entries = digit.entries() > entries ? digit.entries() : entries;
            a.subtract_and_halve(static_cast<signed char>(choice >> 8));
            b.subtract_and_halve(static_cast<signed char>(choice >> 16));
        }
    }
};
