// Multiplying one constraint matrix by a packed witness. The matrix is that of a tile (the
// circuit's header, or its repeated block), and is applied to every copy of the tile.

#include "field.cuh"

// The encoding of a variable. This must match `Var` in the PCE crate.
constexpr u32 IN_HEADER = 1u << 31;
constexpr u32 WIDE = 1u << 30;
constexpr u32 SHIFTED = 1u << 29;
constexpr u32 CONSTANT_ONE = IN_HEADER | WIDE;

// Computes the listed rows of each copy. Copy c's own bits start at word first_word + c * words,
// and its full-width values likewise; the header's start at zero. A shifted variable is the
// header's bit that lies shifts[c] places further on. `shifts` is null if no variable is shifted.
//
// Unless `reference_bits` is null, the matrix is multiplied by the witness minus the reference,
// which has the same layout. Unless `factors` is null, each row is multiplied by its factor, and
// `factors` may be `values`. With `adds`, the result is added to what `values` holds.
//
// `lanes` neighbouring threads take neighbouring rows of one copy. That is 32 for short rows, so
// that a warp writes consecutive memory, and 1 for long rows, so that a warp takes the copies of
// one row and its threads finish together. Each thread takes `share` copies.
KERNEL(rows_evaluate, 256, 4, const u32* __restrict__ listed, u32 listed_count, u32 lanes,
       u32 share, const u32* __restrict__ starts, const u32* __restrict__ vars,
       const u16* __restrict__ coefficient_ids, const Fr* __restrict__ coefficients,
       const u64* __restrict__ bits, u32 first_word, u32 words, const Fr* __restrict__ wide,
       u32 first_wide, u32 wide_count, const u32* __restrict__ shifts, u32 rows, u32 copies,
       const u64* __restrict__ reference_bits, const Fr* __restrict__ reference_wide,
       const Fr* factors, u32 adds, Fr* values) {
    u32 group = thread_index() / lanes;
    u32 shares = (copies + share - 1) / share;
    u32 first_copy = group % shares * share;
    u32 number = group / shares * lanes + thread_index() % lanes;
    if (number >= listed_count) {
        return;
    }
    u32 row = listed[number];
    u32 begin = starts[row], end = starts[row + 1];

    auto value_in = [&](u32 copy) {
        u32 own_word = first_word + copy * words;
        u32 own_wide = first_wide + copy * wide_count;
        u32 shift = shifts ? shifts[copy] : 0;
        Fr sum = Fr::zero();
        ROLLED
        for (u32 term = begin; term < end; term++) {
            u32 var = vars[term];
            u32 index = (var & (SHIFTED - 1)) + (var & SHIFTED ? shift : 0);
            bool in_header = var & IN_HEADER;
            // A bit or the constant one counts as `sign`, which is -1, 0 or 1.
            int sign = 1;
            if (!(var & WIDE)) {
                u32 word = (in_header ? 0 : own_word) + index / 64;
                sign = bits[word] >> (index % 64) & 1;
                sign -= reference_bits && reference_bits[word] >> (index % 64) & 1;
            } else if (var == CONSTANT_ONE && reference_bits) {
                sign = 0;
            }
            if (sign == 0) {
                continue;
            }
            Fr value = coefficients[coefficient_ids[term]];
            if ((var & WIDE) && var != CONSTANT_ONE) {
                u32 place = (in_header ? 0 : own_wide) + index;
                Fr own = wide[place];
                value = value * (reference_wide ? own - reference_wide[place] : own);
            }
            sum = sign > 0 ? sum + value : sum - value;
        }
        return sum;
    };

    ROLLED
    for (u32 copy = first_copy; copy < min(copies, first_copy + share); copy++) {
        u32 place = copy * rows + row;
        if (factors) {
            prefetch(factors + place);
        }
        if (adds) {
            prefetch(values + place);
        }
        Fr sum = value_in(copy);
        if (!sum.is_zero()) {
            sum = factors ? sum * Fr(factors[place]) : sum;
            values[place] = adds ? sum + values[place] : sum;
        } else if (!adds) {
            values[place] = sum;
        }
    }
}

// Copies the listed items, of `quads` times 16 bytes each. NONE gives zeros.
KERNEL(rows_gather, 256, 4, const Quad* source, const u32* listed, u32 count, u32 quads,
       Quad* target) {
    u32 item = thread_index() / quads;
    if (item < count) {
        u32 index = listed[item];
        u64 from = u64(index) * quads + thread_index() % quads;
        target[thread_index()] = index == NONE ? Quad{} : source[from];
    }
}
