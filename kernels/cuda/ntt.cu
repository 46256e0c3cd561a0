// Number-theoretic transforms, with up to nine levels of butterflies in each pass over the vector.
//
// A pass works on the bits [low_bits, low_bits + levels) of an element's position. Elements that
// agree in all other bits form a column, and each column gets a small transform in shared memory.
// Between two passes every element is multiplied by one twiddle. Decimation in frequency (DIF)
// takes natural order to bit-reversed order, and decimation in time (DIT) takes it back.
//
// A column's transform is split in the same way, into up to four upper levels and five lower ones.
// Within each of the two, a whole warp uses the same twiddles, so the tensor cores can apply them.
// Between the two, every element is again multiplied by one twiddle.
//
// The twiddles after the top pass are all different, so their table would be as large as the
// vector. But each is w^(frequency * low), where `low` is the position's bits below that pass. The
// lowest five of those stay untouched until the bottom pass's lower levels, so their share of the
// twiddle is deferred until then, and joins the twiddle that is applied there anyway. Both tables
// are then small. A coset's power of the top pass's frequency joins the deferred twiddle too.

#include "warp_factor.cuh"

constexpr u32 TILE_BITS = 10;
constexpr u32 NTT_THREADS = (1u << TILE_BITS) / 4;
// A pass's shared memory holds its tile, and four quads for each thread's tensor-core products.
#define PASS_BLOCKS BLOCKS_WITH(sizeof(Tile) + NTT_THREADS * 4 * sizeof(Quad), 3)
constexpr u32 MAX_LEVELS = 9;
constexpr u32 SHARED_LEVELS = 5;

// The twiddles within a pass: every root of order 2^MAX_LEVELS, and those of order 2^SHARED_LEVELS
// again for the tensor cores.
struct SmallRoots {
    Fr plain[1u << MAX_LEVELS];
    WarpFactor shared[1u << SHARED_LEVELS];
};

// The columns that one block transforms, one after another in shared memory.
struct Tile {
    // Each element is split into two halves of 16 bytes. `slot` swizzles the index, so that no
    // stride causes bank conflicts.
    Quad halves[2][1u << TILE_BITS];

    INLINE static u32 slot(u32 index) {
        return index ^ ((index >> 3 ^ index >> 6 ^ index >> 9) & 7);
    }

    // Reads the elements `first + i * 2^level`. The swizzle is linear, and `first` has none of the
    // bits of i * 2^level, so each thread swizzles only once.
    template <u32 COUNT>
    INLINE void get(Fr (&x)[COUNT], u32 first, u32 level) const {
        UNROLL
        for (u32 i = 0; i < COUNT; i++) {
            UNROLL
            for (u32 half = 0; half < 2; half++) {
                Quad quad = halves[half][slot(first) ^ slot(i << level)];
                UNROLL
                for (u32 k = 0; k < 4; k++) {
                    x[i].limb[4 * half + k] = quad.word[k];
                }
            }
        }
    }

    template <u32 COUNT>
    INLINE void set(const Fr (&x)[COUNT], u32 first, u32 level) {
        UNROLL
        for (u32 i = 0; i < COUNT; i++) {
            UNROLL
            for (u32 half = 0; half < 2; half++) {
                const u32* limb = x[i].limb + 4 * half;
                halves[half][slot(first) ^ slot(i << level)] = {
                    {limb[0], limb[1], limb[2], limb[3]}};
            }
        }
    }
};

INLINE void butterfly(Fr& a, Fr& b) {
    Fr sum = a + b;
    b = a - b;
    a = sum;
}

struct Pass {
    u32 log_size, low_bits, levels;
    const SmallRoots* small_roots;
    // The powers of w^(2^deferred_bits), where w is the root of unity of the whole transform.
    const Fr* roots;
    u32 deferred_bits, is_inverse;
    // The twiddles within the bottom pass, if any are deferred: for each value of the position's
    // `top_levels` highest bits, one for each row. Null in other passes.
    const Fr* deferred;
    u32 top_levels;

    INLINE u32 tile_bits() const { return min(log_size, TILE_BITS); }

    INLINE u32 high_bits() const { return log_size - low_bits - levels; }

    // Where the element with this index in the tile is in the vector.
    INLINE u32 position(u32 index) const {
        u32 column = blockIdx.x << (tile_bits() - levels) | index >> levels;
        u32 row = index & ((1u << levels) - 1);
        return (column >> low_bits << levels | row) << low_bits | (column & ((1u << low_bits) - 1));
    }

    // The twiddle between this pass and the one below.
    INLINE Fr twiddle(u32 position) const {
        u32 low = position & ((1u << low_bits) - 1);
        if (high_bits() == 0) {
            low = low >> deferred_bits << deferred_bits;
        }
        u32 exponent = low * reverse_bits(position >> low_bits, levels) << high_bits();
        exponent = is_inverse ? 0 - exponent : exponent;
        return roots[(exponent & ((1u << log_size) - 1)) >> deferred_bits];
    }

    // Calls `visit` with the index of each even row of the tile. Neighbouring threads get
    // neighbouring memory.
    template <class Visit>
    INLINE void for_each_pair(Visit visit) const {
        u32 column_bits = low_bits == 0 ? 0 : tile_bits() - levels;
        ROLLED
        for (u32 pair = threadIdx.x; 2 * pair < 1u << tile_bits(); pair += NTT_THREADS) {
            visit((pair & ((1u << column_bits) - 1)) << levels | pair >> column_bits << 1);
        }
    }

    // If `levels` is odd, the lowest level is done by itself. All its twiddles are one.
    INLINE void odd_level(Fr* x) const {
        if (levels % 2 == 1) {
            butterfly(x[0], x[1]);
        }
    }

    // Multiplies rows `first + i * 2^level`, for i below 4, by the twiddles that join levels
    // `level` and `level + 1` to the lower ones.
    template <bool IS_DIT>
    INLINE void twiddle_four(Fr* x, u32 level, u32 first) const {
        u32 lower_levels = SHARED_LEVELS - 1 + levels % 2;
        u32 offset = first & ((1u << level) - 1);
        if (level == lower_levels) {
            u32 top = (blockIdx.x << TILE_BITS | first) >> (log_size - top_levels);
            UNROLL
            for (u32 i = 0; i < 4; i++) {
                u32 row = (first & ((1u << levels) - 1)) + (i << level);
                u32 exponent = offset * reverse_bits(row >> level, levels - level);
                const Fr* twiddle = deferred
                                        ? deferred + (top << levels | row)
                                        : small_roots->plain + (exponent << (MAX_LEVELS - levels));
                // Inlining these products makes a DIF pass 3% faster, and a DIT pass slower.
                x[i] = IS_DIT ? Fr::product(x[i], *twiddle) : x[i] * Fr(*twiddle);
            }
            return;
        }
        u32 below = level > lower_levels ? lower_levels : 0;
        u32 exponent = offset >> below << (SHARED_LEVELS - 2 - (level - below));
        if (exponent != 0) {
            UNROLL
            for (u32 i = 1; i < 4; i++) {
                x[i] = small_roots->shared[exponent * reverse_bits(i, 2)].times<NTT_THREADS>(x[i]);
            }
        }
    }

    // The first of this thread's four elements in `two_levels`. Threads are numbered so that a warp
    // shares its twiddles. They cover the whole tile, even where a small transform leaves some of
    // it unused.
    INLINE static u32 first_of_four(u32 level) {
        u32 group_bits = TILE_BITS - 2 - level;
        return (threadIdx.x & ((1u << group_bits) - 1)) << (level + 2) | threadIdx.x >> group_bits;
    }

    // Levels `level` and `level + 1`, for the elements `first + i * 2^level`.
    template <bool IS_DIT>
    INLINE void two_levels(Fr* x, u32 level, u32 first) const {
        auto lower_level = [&] {
            butterfly(x[0], x[1]);
            butterfly(x[2], x[3]);
        };
        auto upper_level = [&] {
            butterfly(x[0], x[2]);
            butterfly(x[1], x[3]);
        };
        const WarpFactor& quarter_turn = small_roots->shared[1u << (SHARED_LEVELS - 2)];
        if (IS_DIT) {
            twiddle_four<IS_DIT>(x, level, first);
            lower_level();
            x[3] = quarter_turn.times<NTT_THREADS>(x[3]);
            upper_level();
        } else {
            upper_level();
            x[3] = quarter_turn.times<NTT_THREADS>(x[3]);
            lower_level();
            twiddle_four<IS_DIT>(x, level, first);
        }
    }
};

// Computes the tensor cores' form of the twiddles from the plain form.
KERNEL(ntt_share_roots, 1u << SHARED_LEVELS, 1, SmallRoots* roots) {
    roots->shared[threadIdx.x].set(roots->plain[threadIdx.x << (MAX_LEVELS - SHARED_LEVELS)]);
}

// A DIF pass, with a fused prologue and epilogue. Each of these steps is skipped if its pointer is
// null. The input is multiplied by `factors`. The last pass multiplies output k by entry
// k / 2^top_levels of `scale`, and with `has_ramp` by k / 2^32. It then subtracts the result from
// `minuend`.
KERNEL(ntt_dif, NTT_THREADS, PASS_BLOCKS, Fr* values, u32 log_size, u32 low_bits, u32 levels,
       const SmallRoots* __restrict__ small_roots, const Fr* __restrict__ roots, u32 deferred_bits,
       u32 is_inverse, const Fr* __restrict__ deferred, u32 top_levels,
       const Fr* __restrict__ factors, const Fr* __restrict__ scale, u32 has_ramp,
       const Fr* __restrict__ minuend) {
    __shared__ Tile tile;
    Pass pass = {log_size,      low_bits,   levels,   small_roots, roots,
                 deferred_bits, is_inverse, deferred, top_levels};
    // The top two levels read the vector itself. A vector of two elements has no such levels.
    auto load = [&](Fr* x, u32 count, u32 first, u32 level) {
        u32 position = first < 1u << pass.tile_bits() ? pass.position(first) : 0;
        UNROLL
        for (u32 i = 0; i < count; i++) {
            x[i] = values[position + (i << level << low_bits)];
        }
        if (factors) {
            UNROLL
            for (u32 i = 0; i < count; i++) {
                x[i] = Fr::product(x[i], factors[position + (i << level << low_bits)]);
            }
        }
    };

    ROLLED
    for (u32 above = levels; above >= 2; above -= 2) {
        u32 level = above - 2;
        u32 first = pass.first_of_four(level);
        Fr x[4];
        if (above == levels) {
            load(x, 4, first, level);
        } else {
            tile.get(x, first, level);
        }
        pass.two_levels<false>(x, level, first);
        tile.set(x, first, level);
        __syncthreads();
    }

    pass.for_each_pair([&](u32 first) {
        u32 positions[2] = {pass.position(first), pass.position(first) + (1u << low_bits)};
        Fr x[2], multipliers[2];
        bool multiplies = low_bits != 0 || scale;
        UNROLL
        for (u32 i = 0; i < 2; i++) {
            if (low_bits != 0) {
                multipliers[i] = pass.twiddle(positions[i]);
            } else if (scale) {
                multipliers[i] = scale[reverse_bits(positions[i], log_size) >> top_levels];
            }
        }
        if (levels == 1) {
            load(x, 2, first, 0);
        } else {
            tile.get(x, first, 0);
        }
        pass.odd_level(x);
        UNROLL
        for (u32 i = 0; i < 2; i++) {
            if (multiplies) {
                x[i] = x[i] * multipliers[i];
            }
            if (low_bits == 0 && has_ramp) {
                x[i] = x[i].times_word(reverse_bits(positions[i], log_size));
            }
            if (low_bits == 0 && minuend) {
                x[i] = Fr(minuend[positions[i]]) - x[i];
            }
            values[positions[i]] = x[i];
        }
    });
}

// A DIT pass.
KERNEL(ntt_dit, NTT_THREADS, PASS_BLOCKS, Fr* values, u32 log_size, u32 low_bits, u32 levels,
       const SmallRoots* __restrict__ small_roots, const Fr* __restrict__ roots, u32 deferred_bits,
       u32 is_inverse, const Fr* __restrict__ deferred, u32 top_levels) {
    __shared__ Tile tile;
    Pass pass = {log_size,      low_bits,   levels,   small_roots, roots,
                 deferred_bits, is_inverse, deferred, top_levels};
    // The top two levels write the vector itself. A vector of two elements has no such levels.
    auto store = [&](const Fr* x, u32 count, u32 first, u32 level) {
        if (first >= 1u << pass.tile_bits()) {
            return;
        }
        UNROLL
        for (u32 i = 0; i < count; i++) {
            values[pass.position(first) + (i << level << low_bits)] = x[i];
        }
    };

    pass.for_each_pair([&](u32 first) {
        u32 positions[2] = {pass.position(first), pass.position(first) + (1u << low_bits)};
        Fr x[2] = {values[positions[0]], values[positions[1]]};
        if (low_bits != 0) {
            Fr twiddles[2] = {pass.twiddle(positions[0]), pass.twiddle(positions[1])};
            x[0] = Fr::product(x[0], twiddles[0]);
            x[1] = Fr::product(x[1], twiddles[1]);
        }
        pass.odd_level(x);
        if (levels == 1) {
            store(x, 2, first, 0);
        } else {
            tile.set(x, first, 0);
        }
    });

    ROLLED
    for (u32 level = levels % 2; level < levels; level += 2) {
        __syncthreads();
        u32 first = pass.first_of_four(level);
        Fr x[4];
        tile.get(x, first, level);
        pass.two_levels<true>(x, level, first);
        if (level + 2 == levels) {
            store(x, 4, first, level);
        } else {
            tile.set(x, first, level);
        }
    }
}

// Multiplies element k by entry k % 2^low_bits of `low_powers`, and entry k / 2^low_bits of
// `high_powers`.
KERNEL(ntt_scale, NTT_THREADS, 3, Fr* values, u32 log_size, u32 is_reversed, u32 low_bits,
       const Fr* __restrict__ low_powers, const Fr* __restrict__ high_powers) {
    u32 position = thread_index();
    if (position < 1u << log_size) {
        u32 k = is_reversed ? reverse_bits(position, log_size) : position;
        Fr power = Fr::product(low_powers[k & ((1u << low_bits) - 1)], high_powers[k >> low_bits]);
        values[position] = Fr::product(values[position], power);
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
