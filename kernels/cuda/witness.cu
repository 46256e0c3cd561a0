// Computing the Poseidon hashes that a witness has deferred. Their preimages are all known, so each
// thread takes one hash, and writes every value that the hash's gadget allocates.

#include "field.cuh"

// These and the two structures must match `witness.rs`.
constexpr u32 MAX_WIDTH = 12;
constexpr u32 MAX_COPIES = 27;

// Copies `count` values from `from` to `to`. A preimage follows them, unless `gadget` is NONE.
struct Piece {
    u32 from, to, count, gadget;
};

// Its constants are the domain tag, the MDS matrix and the matrix before the partial rounds, each
// by columns, the first column and the rest of the first row of each sparse matrix, and the round
// keys.
struct Gadget {
    u32 width, half_full_rounds, partial_rounds, first_constant, copy_count;
    u32 copies[MAX_COPIES];
};

OUTLINE static Fr inner_product(const Fr* state, const Fr* column, u32 width) {
    Fr sum = Fr::zero();
    ROLLED
    for (u32 i = 0; i < width; i++) {
        sum = sum + Fr(state[i]) * Fr(column[i]);
    }
    return sum;
}

// neptune's optimised Poseidon, as `Poseidon::hash` in the PCE crate computes it.
INLINE void poseidon(const Gadget& gadget, const Fr* constants, const Fr* preimage, Fr* out) {
    u32 width = gadget.width;
    u32 first_partial = gadget.half_full_rounds;
    u32 after_partial = first_partial + gadget.partial_rounds;
    u32 last = after_partial + gadget.half_full_rounds - 1;
    const Fr* mds = constants + 1;
    const Fr* before_partial = mds + width * width;
    const Fr* sparse = before_partial + width * width;
    const Fr* key = sparse + gadget.partial_rounds * (2 * width - 1);

    Fr state[MAX_WIDTH], mixed[MAX_WIDTH];
    ROLLED
    for (u32 i = 0; i < width; i++) {
        state[i] = Fr(i == 0 ? constants[0] : preimage[i - 1]) + Fr(*key++);
    }
    ROLLED
    for (u32 round = 0;; round++) {
        bool is_full = round < first_partial || round >= after_partial;
        ROLLED
        for (u32 i = 0; i < (is_full ? width : 1); i++) {
            Fr x = state[i];
            Fr square = x.squared();
            Fr fourth = square.squared();
            Fr result = fourth * x;
            if (round != last) {
                result = result + Fr(*key++);
            }
            state[i] = result;
            // The first round allocates none of its inputs, and nothing for the constant tag.
            if (round > 0) {
                *out++ = x;
            }
            if (round > 0 || i > 0) {
                *out++ = square;
                *out++ = fourth;
                *out++ = result;
            }
        }
        if (round == last) {
            *out = inner_product(state, mds + width, width);
            return;
        }
        if (is_full) {
            const Fr* matrix = round + 1 == first_partial ? before_partial : mds;
            ROLLED
            for (u32 i = 0; i < width; i++) {
                mixed[i] = inner_product(state, matrix + i * width, width);
            }
            ROLLED
            for (u32 i = 0; i < width; i++) {
                state[i] = mixed[i];
            }
        } else {
            Fr first = state[0];
            state[0] = inner_product(state, sparse, width);
            ROLLED
            for (u32 i = 1; i < width; i++) {
                state[i] = Fr(state[i]) + first * Fr(sparse[width + i - 1]);
            }
            sparse += 2 * width - 1;
        }
    }
}

KERNEL(witness_expand, 128, 4, const Piece* __restrict__ pieces, u32 piece_count,
       const Gadget* __restrict__ gadgets, const Fr* __restrict__ stored, Fr* wide) {
    if (thread_index() >= piece_count) {
        return;
    }
    Piece piece = pieces[thread_index()];
    const Fr* from = stored + piece.from;
    Fr* out = wide + piece.to;
    ROLLED
    for (u32 i = 0; i < piece.count; i++) {
        *out++ = *from++;
    }
    if (piece.gadget == NONE) {
        return;
    }
    const Gadget& gadget = gadgets[piece.gadget];
    ROLLED
    for (u32 i = 0; i < gadget.copy_count; i++) {
        *out++ = from[gadget.copies[i]];
    }
    poseidon(gadget, stored + gadget.first_constant, from, out);
}
