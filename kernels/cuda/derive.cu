// Linear algebra on an array of points of G1, from which a key is derived.

#include "warp_multiple.cuh"

// The points that share one inversion, and the most terms of a sum. Both must match `derive/`.
constexpr u32 ENCODE_BATCH = 32;
constexpr u32 MAX_TERMS = 8;
// Marks a term that is subtracted.
constexpr u32 SUBTRACTED = 1u << 31;

// As `g1_decode`, but the identity is a point too.
KERNEL(derive_decode, 128, 3, const u32* words, u32 count, Xyzz<Fp>* points, u32* first_bad) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    words += u64(i) * 2 * Fp::LIMBS;
    Affine<Fp> point;
    if (words[0] == IDENTITY_FLAG) {
        points[i] = Xyzz<Fp>::identity();
    } else if (point.decode(words)) {
        points[i] = {point.x, point.y, Fp::one(), Fp::one()};
    } else {
        atomicMin(first_bad, i);
    }
}

// A thread takes every `stride`-th point, so that a warp's accesses lie together.
KERNEL(derive_encode, 128, 3, const Xyzz<Fp>* points, u32 count, u32 stride, u32* words) {
    u32 first = thread_index();
    if (first >= stride) {
        return;
    }
    Fp products_before[ENCODE_BATCH];
    Fp product = Fp::one();
    u32 batch = 0;
    ROLLED
    for (u32 i = first; i < count; i += stride) {
        products_before[batch++] = product;
        if (!points[i].is_identity()) {
            product = Fp::product(product, points[i].zzz);
        }
    }

    Fp inverse = product.inverse();
    ROLLED
    while (batch-- > 0) {
        u32 i = first + batch * stride;
        Xyzz<Fp> point = points[i];
        Fp zzz_inverse = Fp::zero();
        if (!point.is_identity()) {
            zzz_inverse = Fp::product(inverse, products_before[batch]);
            inverse = Fp::product(inverse, point.zzz);
        }
        point.to_affine(zzz_inverse).encode(words + u64(i) * 2 * Fp::LIMBS);
    }
}

// Multiplies each listed row, of `lanes` points, by its scalar. `count` is the number of points.
KERNEL(derive_multiply, ADDER_THREADS, BLOCKS_WITH(ADDER_SHARED_BYTES, 4), Xyzz<Fp>* points,
       const u32* __restrict__ rows, const Fr* __restrict__ scalars, u32 count, u32 lanes,
       const Recoding* __restrict__ recoding) {
    // The tensor cores need the whole warp, so a thread without a point stays, and discards its
    // result.
    bool has_point = thread_index() < count;
    if (!__any_sync(WHOLE_WARP, has_point)) {
        return;
    }
    u32 i = min(thread_index(), count - 1);
    Xyzz<Fp>& point = points[rows[i / lanes] * lanes + i % lanes];
    Xyzz<Fp> product = WarpMultiple::of(point, scalars[i / lanes], *recoding);
    if (has_point) {
        point = product;
    }
}

// Replaces each of `count` pairs of points, which are `distance` apart, by its sum and difference.
KERNEL(derive_butterflies, 128, 3, Xyzz<Fp>* points, u32 count, u32 distance) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    Xyzz<Fp>&a = points[i / distance * 2 * distance + i % distance], &b = (&a)[distance];
    Fp x = Fp::product(a.x, b.zz);
    Fp dx = Fp::product(b.x, a.zz) - x;
    if (a.is_identity() || b.is_identity() || dx.is_zero()) {
        Xyzz<Fp> first = a, second = b;
        a = Xyzz<Fp>::sum(first, second);
        second.y = -second.y;
        b = Xyzz<Fp>::sum(first, second);
        return;
    }
    // As `Xyzz::sum`. The two results share twelve of their fourteen products.
    Fp dx2 = Fp::product(dx, dx), dx3 = Fp::product(dx2, dx);
    a.zz = b.zz = Fp::product(Fp::product(a.zz, b.zz), dx2);
    x = Fp::product(x, dx2);
    Fp y = Fp::product(a.y, b.zzz), other_y = Fp::product(b.y, a.zzz);
    a.zzz = b.zzz = Fp::product(Fp::product(a.zzz, b.zzz), dx3);
    Fp x_offset = dx3 + x + x, y_offset = Fp::product(y, dx3);
    auto finish = [&](Xyzz<Fp>& result, const Fp& dy) {
        result.x = Fp::product(dy, dy) - x_offset;
        result.y = Fp::product(dy, x - result.x) - y_offset;
    };
    finish(a, other_y - y);
    finish(b, -other_y - y);
}

// Writes the sum of each list of terms. A term is a point's index, and NONE ends a short list.
KERNEL(derive_sum, 128, 3, const Xyzz<Fp>* points, const u32* __restrict__ lists, u32 count,
       Xyzz<Fp>* sums) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    const u32* terms = lists + u64(i) * MAX_TERMS;
    Xyzz<Fp> sum = Xyzz<Fp>::identity();
    ROLLED
    for (u32 k = 0; k < MAX_TERMS && terms[k] != NONE; k++) {
        Xyzz<Fp> term = points[terms[k] & ~SUBTRACTED];
        term.y = terms[k] & SUBTRACTED ? -term.y : term.y;
        sum = Xyzz<Fp>::sum(sum, term);
    }
    sums[i] = sum;
}
