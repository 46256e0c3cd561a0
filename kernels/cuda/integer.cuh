// Integers of N words, lowest first. A result may be written over an operand.
#pragma once

#include "carry.cuh"

// a + b. The carry out of the top word is dropped.
template <int N>
INLINE void add_words(const u32* a, const u32* b, u32* sum) {
    Chain chain;
    sum[0] = chain.add_first(a[0], b[0]);
    UNROLL
    for (int i = 1; i < N; i++) {
        sum[i] = chain.add(a[i], b[i]);
    }
}

// Gives all ones if the subtraction borrowed, and otherwise zero.
template <int N>
INLINE u32 subtract_words(const u32* a, const u32* b, u32* difference) {
    Chain chain;
    difference[0] = chain.sub_first(a[0], b[0]);
    UNROLL
    for (int i = 1; i < N; i++) {
        difference[i] = chain.sub(a[i], b[i]);
    }
    return chain.sub(0, 0);
}

// Subtracts `bound` unless the value is below it already. The value must be below twice the bound.
template <int N>
INLINE void bring_below(u32* value, const u32* bound) {
    u32 lowered[N];
    bool was_below = subtract_words<N>(value, bound, lowered) != 0;
    UNROLL
    for (int i = 0; i < N; i++) {
        value[i] = was_below ? value[i] : lowered[i];
    }
}

// (a - b) mod modulus, for a and b below the modulus.
template <int N>
INLINE void subtract_modulo(const u32* a, const u32* b, const u32* modulus, u32* difference) {
    if (subtract_words<N>(a, b, difference) != 0) {
        add_words<N>(difference, modulus, difference);
    }
}

// A squaring computes each cross product once: it multiplies limb `row` by the number made of that
// limb and twice the higher limbs. This gives limb `i` of that number. The top bit of `a` must be
// clear.
INLINE u32 square_factor(const u32* a, int row, int i) {
    if (row < 0 || i < row) {
        return 0;
    }
    return i == row ? a[i] : __funnelshift_l(i == row + 1 ? 0 : a[i - 1], a[i], 1);
}
