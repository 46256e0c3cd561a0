// Number-theoretic transforms, with up to nine levels of butterflies in each pass over the vector.
//
// A pass works on the bits [low_bits, low_bits + levels) of an element's position. Elements that
// agree in all other bits form a column, and each column gets a small transform in shared memory.
// Between two passes every element is multiplied by one twiddle. Decimation in frequency (DIF)
// takes natural order to bit-reversed order, and decimation in time (DIT) takes it back.
//
// A column's transform is split in the same way, into up to four upper levels and five lower ones.
// Within each of the two, a whole warp uses the same twiddles, so the tensor cores can apply them.

#include "warp_factor.cuh"

constexpr u32 TILE_BITS = 10;
constexpr u32 NTT_THREADS = (1u << TILE_BITS) / 4;
constexpr u32 MAX_LEVELS = 9;
constexpr u32 LOW_POWER_BITS = 9;
constexpr u32 SHARED_LEVELS = 5;

// The twiddles within a pass: every root of order 2^MAX_LEVELS, and those of order 2^SHARED_LEVELS
// again for the tensor cores.
struct SmallRoots {
    Fr plain[1u << MAX_LEVELS];
    WarpFactor shared[1u << SHARED_LEVELS];
};

// factor * base^exponent, from a table of the low powers followed by the scaled high ones.
INLINE Fr power(const Fr* table, u32 exponent, bool has_low_bits) {
    Fr result = table[(1u << LOW_POWER_BITS) + (exponent >> LOW_POWER_BITS)];
    if (has_low_bits) {
        result = Fr::product(result, table[exponent & ((1u << LOW_POWER_BITS) - 1)]);
    }
    return result;
}

// The columns that one block transforms, one after another in shared memory.
struct Tile {
    // Each element is split into two halves of 16 bytes. `slot` swizzles the index, so that no
    // stride causes bank conflicts.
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

// An element's index in the tile, its position in the vector, and its twiddle between passes.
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

    // If `levels` is odd, does the lowest level by itself. All its twiddles are one.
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

    // Multiplies rows `first + i * 2^level`, for i below 4, by the twiddles that join levels
    // `level` and `level + 1` to the lower ones.
    INLINE void twiddle_four(Fr* x, const SmallRoots* roots, u32 level, u32 first) const {
        u32 lower_levels = SHARED_LEVELS - 1 + levels % 2;
        u32 offset = first & ((1u << level) - 1);
        if (level == lower_levels) {
            UNROLL
            for (u32 i = 0; i < 4; i++) {
                u32 frequency = reverse_bits((first >> level) + i, levels - level);
                x[i] = Fr::product(x[i], roots->plain[offset * frequency << (MAX_LEVELS - levels)]);
            }
            return;
        }
        u32 below = level > lower_levels ? lower_levels : 0;
        u32 exponent = offset >> below << (SHARED_LEVELS - 2 - (level - below));
        if (exponent != 0) {
            UNROLL
            for (u32 i = 1; i < 4; i++) {
                x[i] = roots->shared[exponent * reverse_bits(i, 2)].times<NTT_THREADS>(x[i]);
            }
        }
    }

    // Levels `level` and `level + 1` of every column, four elements to a thread. Threads are
    // numbered so that a warp shares its twiddles. They work on the whole tile, even where a small
    // transform leaves some of it unused.
    template <bool IS_DIT>
    INLINE void two_levels(Tile& tile, const SmallRoots* roots, u32 level) const {
        u32 group_bits = TILE_BITS - 2 - level;
        u32 group = threadIdx.x & ((1u << group_bits) - 1);
        u32 first = group << (level + 2) | threadIdx.x >> group_bits;
        Fr x[4];
        UNROLL
        for (u32 i = 0; i < 4; i++) {
            x[i] = tile.get(first + (i << level));
        }
        auto lower_level = [&] {
            butterfly(x[0], x[1]);
            butterfly(x[2], x[3]);
        };
        auto upper_level = [&] {
            butterfly(x[0], x[2]);
            butterfly(x[1], x[3]);
        };
        const WarpFactor& quarter_turn = roots->shared[1u << (SHARED_LEVELS - 2)];
        if (IS_DIT) {
            twiddle_four(x, roots, level, first);
            lower_level();
            x[3] = quarter_turn.times<NTT_THREADS>(x[3]);
            upper_level();
        } else {
            upper_level();
            x[3] = quarter_turn.times<NTT_THREADS>(x[3]);
            lower_level();
            twiddle_four(x, roots, level, first);
        }
        UNROLL
        for (u32 i = 0; i < 4; i++) {
            tile.set(first + (i << level), x[i]);
        }
        __syncthreads();
    }
};

// Computes the tensor cores' form of the twiddles from the plain form.
KERNEL(ntt_share_roots, 1u << SHARED_LEVELS, 1, SmallRoots* roots) {
    roots->shared[threadIdx.x].set(roots->plain[threadIdx.x << (MAX_LEVELS - SHARED_LEVELS)]);
}

// A DIF pass, with a fused prologue and epilogue. Each of these steps is skipped if its pointer is
// null. The input is multiplied by `factors`. The last pass multiplies output k by entry k of the
// power table `scale` (entry 0 unless `has_coset`), and then subtracts the result from `minuend`.
KERNEL(ntt_dif, NTT_THREADS, 3, Fr* values, u32 log_size, u32 low_bits, u32 levels,
       const SmallRoots* __restrict__ small_roots, const Fr* __restrict__ roots,
       const Fr* __restrict__ factors, const Fr* __restrict__ scale, u32 has_coset,
       const Fr* __restrict__ minuend) {
    __shared__ Tile tile;
    Pass pass = {log_size, low_bits, levels};
    ROLLED
    for (u32 number = threadIdx.x; number < 1u << pass.tile_bits(); number += NTT_THREADS) {
        Element element = pass.element(number);
        Fr value = values[element.position];
        if (factors) {
            value = Fr::product(value, factors[element.position]);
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
            value = Fr::product(value, pass.twiddle(roots, element));
        } else {
            if (scale) {
                u32 exponent = has_coset ? reverse_bits(element.position, log_size) : 0;
                value = Fr::product(value, power(scale, exponent, has_coset));
            }
            if (minuend) {
                value = Fr(minuend[element.position]) - value;
            }
        }
        values[element.position] = value;
    }
}

// A DIT pass.
KERNEL(ntt_dit, NTT_THREADS, 3, Fr* values, u32 log_size, u32 low_bits, u32 levels,
       const SmallRoots* __restrict__ small_roots, const Fr* __restrict__ roots) {
    __shared__ Tile tile;
    Pass pass = {log_size, low_bits, levels};
    ROLLED
    for (u32 number = threadIdx.x; number < 1u << pass.tile_bits(); number += NTT_THREADS) {
        Element element = pass.element(number);
        Fr value = values[element.position];
        if (low_bits != 0) {
            value = Fr::product(value, pass.twiddle(roots, element));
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

// Multiplies element k by entry k of a power table.
KERNEL(ntt_scale, NTT_THREADS, 3, Fr* values, u32 log_size, u32 is_reversed,
       const Fr* __restrict__ scale) {
    u32 position = thread_index();
    if (position < 1u << log_size) {
        u32 exponent = is_reversed ? reverse_bits(position, log_size) : position;
        values[position] = Fr::product(values[position], power(scale, exponent, true));
    }
}

// Permutes a vector from natural to bit-reversed order, or back.
KERNEL(ntt_bit_reverse, NTT_THREADS, 3, Fr* values, u32 log_size) {
    u32 position = thread_index();
    u32 partner = reverse_bits(position, log_size);
    if (position < partner) {
        Fr value = values[position];
        values[position] = values[partner];
        values[partner] = value;
    }
}
