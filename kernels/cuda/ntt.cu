// Number-theoretic transforms, up to nine levels a pass.
//
// A pass works on the bits [low_bits, low_bits + levels) of the position. It is a set of small
// transforms, one for each column of elements that agree in all other bits, joined to the lower
// passes by one twiddle an element. Decimation in frequency takes natural order to bit-reversed
// order, and decimation in time takes it back, so nothing is ever permuted.

#include "field.cuh"

constexpr u32 TILE_BITS = 10;
constexpr u32 NTT_THREADS = (1u << TILE_BITS) / 4;
constexpr u32 MAX_LEVELS = 9;
constexpr u32 LOW_POWER_BITS = 9;

// factor * base^exponent, from a table of the low powers followed by the scaled high ones.
INLINE Fr power(const Fr* table, u32 exponent, bool has_low_bits) {
    Fr result = table[(1u << LOW_POWER_BITS) + (exponent >> LOW_POWER_BITS)];
    if (has_low_bits) {
        result = result * table[exponent & ((1u << LOW_POWER_BITS) - 1)];
    }
    return result;
}

// A block's columns, one after another, in shared memory.
struct Tile {
    // Two planes of 16 bytes, with the index scrambled so that no stride falls on one bank.
    Quad halves[2][1u << TILE_BITS];

    INLINE static u32 slot(u32 index) {
        return index ^ ((index >> 3 ^ index >> 6 ^ index >> 9) & 7);
    }

    INLINE Fr get(u32 index) const {
        Quad low = halves[0][slot(index)];
        Quad high = halves[1][slot(index)];
        Fr value;
        UNROLL
        for (int i = 0; i < 4; i++) {
            value.limb[i] = low.word[i];
            value.limb[i + 4] = high.word[i];
        }
        return value;
    }

    INLINE void set(u32 index, const Fr& value) {
        const u32* limb = value.limb;
        halves[0][slot(index)] = Quad{{limb[0], limb[1], limb[2], limb[3]}};
        halves[1][slot(index)] = Quad{{limb[4], limb[5], limb[6], limb[7]}};
    }
};

INLINE void butterfly(Fr& a, Fr& b) {
    Fr sum = a + b;
    b = a - b;
    a = sum;
}

// One element of a tile, and where it belongs.
struct Element {
    u32 index, position, twiddle_exponent;
};

struct Pass {
    u32 log_size, low_bits, levels;

    INLINE u32 tile_bits() const { return min(log_size, TILE_BITS); }

    // Numbers the tile's elements so that neighbouring threads touch neighbouring memory.
    INLINE Element element(u32 number) const {
        u32 column_bits = tile_bits() - levels;
        u32 row = low_bits == 0 ? number & ((1u << levels) - 1) : number >> column_bits;
        u32 column = low_bits == 0 ? number >> levels : number & ((1u << column_bits) - 1);
        u32 others = blockIdx.x << column_bits | column;
        u32 low = others & ((1u << low_bits) - 1);
        u32 high = others >> low_bits;
        return {column << levels | row, (high << levels | row) << low_bits | low,
                low * reverse_bits(row, levels) << high_bits()};
    }

    INLINE u32 high_bits() const { return log_size - low_bits - levels; }

    INLINE Fr twiddle(const Fr* roots, const Element& element) const {
        return power(roots, element.twiddle_exponent, high_bits() < LOW_POWER_BITS);
    }

    // The lowest level of every column, where a column has an odd number. Its twiddles are one.
    INLINE void odd_level(Tile& tile) const {
        if (levels % 2 == 0) {
            return;
        }
        ROLLED
        for (u32 lower = 2 * threadIdx.x; lower < 1u << tile_bits(); lower += 2 * NTT_THREADS) {
            Fr a = tile.get(lower);
            Fr b = tile.get(lower + 1);
            butterfly(a, b);
            tile.set(lower, a);
            tile.set(lower + 1, b);
        }
        __syncthreads();
    }

    // Levels `level` and `level + 1` of every column, four elements to a thread. Threads are
    // numbered so that a warp shares its twiddles, and whole warps skip those that are one.
    template <bool IN_TIME>
    INLINE void two_levels(Tile& tile, const Fr* small_roots, u32 level) const {
        u32 group_bits = tile_bits() - 2 - level;
        u32 offset = threadIdx.x >> group_bits;
        u32 half = 1u << level;
        if (offset < half) {
            u32 first = (threadIdx.x & ((1u << group_bits) - 1)) << (level + 2) | offset;
            Fr x[4];
            UNROLL
            for (u32 i = 0; i < 4; i++) {
                x[i] = tile.get(first + i * half);
            }
            auto lower_twiddles = [&] {
                if (offset != 0) {
                    Fr root = small_roots[offset << (MAX_LEVELS - 1 - level)];
                    x[1] = x[1] * root;
                    x[3] = x[3] * root;
                }
            };
            auto upper_twiddles = [&] {
                if (offset != 0) {
                    x[2] = x[2] * Fr(small_roots[offset << (MAX_LEVELS - 2 - level)]);
                }
                x[3] = x[3] * Fr(small_roots[(offset + half) << (MAX_LEVELS - 2 - level)]);
            };
            if (IN_TIME) {
                lower_twiddles();
                butterfly(x[0], x[1]);
                butterfly(x[2], x[3]);
                upper_twiddles();
            }
            butterfly(x[0], x[2]);
            butterfly(x[1], x[3]);
            if (!IN_TIME) {
                upper_twiddles();
                butterfly(x[0], x[1]);
                butterfly(x[2], x[3]);
                lower_twiddles();
            }
            UNROLL
            for (u32 i = 0; i < 4; i++) {
                tile.set(first + i * half, x[i]);
            }
        }
        __syncthreads();
    }
};

// A pass of decimation in frequency. Its input is first multiplied by `factors`, if that is set.
// The last pass multiplies output k by power k of `scale`; or, if `minuend` is set, it multiplies
// every output by power 0 and subtracts it from that.
KERNEL(ntt_in_frequency, NTT_THREADS, 4, Fr* values, u32 log_size, u32 low_bits, u32 levels,
       const Fr* __restrict__ small_roots, const Fr* __restrict__ roots,
       const Fr* __restrict__ factors, const Fr* __restrict__ scale,
       const Fr* __restrict__ minuend) {
    __shared__ Tile tile;
    Pass pass = {log_size, low_bits, levels};
    ROLLED
    for (u32 number = threadIdx.x; number < 1u << pass.tile_bits(); number += NTT_THREADS) {
        Element element = pass.element(number);
        Fr value = values[element.position];
        if (factors) {
            value = value * Fr(factors[element.position]);
        }
        tile.set(element.index, value);
    }
    __syncthreads();

    ROLLED
    for (u32 above = levels; above >= 2; above -= 2) {
        pass.two_levels<false>(tile, small_roots, above - 2);
    }
    pass.odd_level(tile);

    ROLLED
    for (u32 number = threadIdx.x; number < 1u << pass.tile_bits(); number += NTT_THREADS) {
        Element element = pass.element(number);
        Fr value = tile.get(element.index);
        if (low_bits != 0) {
            value = value * pass.twiddle(roots, element);
        } else {
            u32 exponent = minuend ? 0 : reverse_bits(element.position, log_size);
            value = value * power(scale, exponent, !minuend);
            if (minuend) {
                value = Fr(minuend[element.position]) - value;
            }
        }
        values[element.position] = value;
    }
}

// A pass of decimation in time.
KERNEL(ntt_in_time, NTT_THREADS, 4, Fr* values, u32 log_size, u32 low_bits, u32 levels,
       const Fr* __restrict__ small_roots, const Fr* __restrict__ roots) {
    __shared__ Tile tile;
    Pass pass = {log_size, low_bits, levels};
    ROLLED
    for (u32 number = threadIdx.x; number < 1u << pass.tile_bits(); number += NTT_THREADS) {
        Element element = pass.element(number);
        Fr value = values[element.position];
        if (low_bits != 0) {
            value = value * pass.twiddle(roots, element);
        }
        tile.set(element.index, value);
    }
    __syncthreads();

    pass.odd_level(tile);
    ROLLED
    for (u32 level = levels % 2; level < levels; level += 2) {
        pass.two_levels<true>(tile, small_roots, level);
    }

    ROLLED
    for (u32 number = threadIdx.x; number < 1u << pass.tile_bits(); number += NTT_THREADS) {
        Element element = pass.element(number);
        values[element.position] = tile.get(element.index);
    }
}
