// Whole products of integers of N words, before any reduction.
//
// As in `montgomery.cuh`, the sum is kept as `even + odd * 2^32`, so that every wide multiply-add
// has an aligned pair of registers. The products a[i] * b[j] are added one diagonal (a fixed j - i)
// at a time, and each diagonal ends with a product of a top limb. The short diagonals come first,
// so the words where a diagonal ends hold only such products. There are two of them in a product,
// and four in `dot`. So if each factor has its top bit clear, or its two top bits in `dot`, no
// diagonal has a carry out.
//
// Even so, the diagonals share one carry chain. With a chain for each, the assembler would start
// them all at once, and run out of registers for their carries.
#pragma once

#include "integer.cuh"

template <int N>
class Wide {
    u32 halves[2][2 * N] = {};
    Chain chain;
    bool has_started = false;

    // Adds a[i] * b[i + distance], for every i.
    INLINE void add_diagonal(const u32* a, const u32* b, int distance) {
        u32* sum = halves[distance % 2] + distance / 2 * 2;
        UNROLL
        for (int i = 0; i < N; i++) {
            if (!has_started) {
                chain.mad_first(sum[0], sum[1], a[0], b[distance]);
            } else if (i + distance < N) {
                chain.mad(sum[2 * i], sum[2 * i + 1], a[i], b[i + distance]);
            }
            has_started = true;
        }
    }

    INLINE void add_diagonals(const u32* a, const u32* b, int distance) {
        add_diagonal(a, b, distance);
        if (distance != 0) {
            add_diagonal(b, a, distance);
        }
    }

    // A square has each cross product once, doubled.
    INLINE void add_square_diagonal(const u32* a, int distance) {
        u32 factors[N];
        UNROLL
        for (int i = 0; i < N; i++) {
            factors[i] = square_factor(a, i - distance, i);
        }
        add_diagonal(a, factors, distance);
    }

    // Moves to a diagonal, and gives its distance from the main one. The even ones come first.
    INLINE int begin(int step) {
        has_started = has_started && step != N / 2;
        return N - 2 - step % (N / 2) * 2 + step / (N / 2);
    }

public:
    INLINE static Wide product(const u32* a, const u32* b) {
        Wide sum;
        UNROLL
        for (int step = 0; step < N; step++) {
            sum.add_diagonals(a, b, sum.begin(step));
        }
        return sum;
    }

    INLINE static Wide square(const u32* a) {
        Wide sum;
        UNROLL
        for (int step = 0; step < N; step++) {
            sum.add_square_diagonal(a, sum.begin(step));
        }
        return sum;
    }

    // a * b + c * d.
    INLINE static Wide dot(const u32* a, const u32* b, const u32* c, const u32* d) {
        Wide sum;
        UNROLL
        for (int step = 0; step < N; step++) {
            int distance = sum.begin(step);
            sum.add_diagonals(a, b, distance);
            sum.add_diagonals(c, d, distance);
        }
        return sum;
    }

    // As dot(a, b, c, c), with fewer multiplications.
    INLINE static Wide product_plus_square(const u32* a, const u32* b, const u32* c) {
        Wide sum;
        UNROLL
        for (int step = 0; step < N; step++) {
            int distance = sum.begin(step);
            sum.add_diagonals(a, b, distance);
            sum.add_square_diagonal(c, distance);
        }
        return sum;
    }

    // Writes the sum's 2N words.
    INLINE void finish(u32* words) const {
        words[0] = halves[0][0];
        add_words<2 * N - 1>(halves[0] + 1, halves[1], words + 1);
    }
};
