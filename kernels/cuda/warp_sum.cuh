// A running sum of points in each thread of a warp. This is the prover's hot spot.
#pragma once

#include "curve.cuh"
#include "warp_field.cuh"

// A sum as kernels pass it to one another, with lazily reduced coordinates. The identity's zz is 0,
// and never p.
template <class F>
using Stored = Xyzz<Loose<F>>;

template <class F>
INLINE Stored<F> loose(const Xyzz<F>& point) {
    return {loose(point.x), loose(point.y), loose(point.zz), loose(point.zzz)};
}

template <class W>
INLINE auto reduced(const Xyzz<W>& point) -> Xyzz<decltype(reduced(point.x))> {
    return {reduced(point.x), reduced(point.y), reduced(point.zz), reduced(point.zzz)};
}

// A thread that has nothing to add computes with the others, and keeps its old value.
template <class W>
INLINE void update(bool adds, W& target, const W& value) {
    if (adds) {
        target = value;
    }
}

// The new x and y of `WarpSum::chord`. x has been multiplied by dx^2.
template <class W>
INLINE void finish_chord(bool adds, W& x, W& y, const W& dx3, const W& dy) {
    W new_x = dy.squared();
    new_x = (new_x - x) - (x - dx3);
    W run = x - new_x;
    update(adds, x, new_x);
    update(adds, y, W::dot(dy, run, y, dx3));
}

// The sum's coordinates are kept in shared memory as far as they fit, which leaves registers for
// more warps. A thread has one place there, so it can have only one WarpSum. All threads of a warp
// must add together.
template <class F>
class WarpSum {
    using W = Loose<F>;

    static constexpr int SHARED = 4 * sizeof(WarpFp) / sizeof(W);

    // The coordinates that do not fit in shared memory.
    W own[SHARED < 4 ? 4 - SHARED : 1] = {};

    // Whether the coordinates are those of the sum's negative. See `chord`.
    u32 is_negated = false;

    INLINE W& coordinate(int i) {
        __shared__ W shared[SHARED][ADDER_THREADS];
        return i < SHARED ? shared[i][threadIdx.x] : own[i - SHARED];
    }

    // The fast formulas fail for equal or opposite points, and for a sum that is the identity. All
    // those give dx = 0. If any thread may have one, the whole warp takes the slow path.
    INLINE static bool needs_slow_path(bool adds, const W& dx) {
        return __any_sync(WHOLE_WARP, adds && may_be_zero(dx));
    }

    OUTLINE static WarpSum add_slowly(WarpSum sum, Affine<F> point, bool is_negative) {
        Xyzz<F> term = Xyzz<F>::from({point.x, is_negative ? -point.y : point.y});
        sum.restart(loose(Xyzz<F>::sum(reduced(sum.total()), term)));
        return sum;
    }

    OUTLINE static WarpSum add_slowly(WarpSum sum, const Stored<F>* other) {
        if (other != nullptr) {
            sum.restart(loose(Xyzz<F>::sum(reduced(sum.total()), reduced(*other))));
        }
        return sum;
    }

    // As `Xyzz::chord`, but `dx` has the opposite sign. Then no term of y has to be negated, and
    // the result is the negative of the sum. The next point is negated to match, which costs
    // nothing, since points come with signs anyway.
    //
    // x holds x * dx^2 meanwhile, so that no more than two values stay in registers over a call.
    INLINE void chord(bool adds, const W& dx, const W& dy) {
        W &x = coordinate(0), &y = coordinate(1), &zz = coordinate(2), &zzz = coordinate(3);
        W dx2 = dx.squared();
        W dx3 = dx * dx2;
        update(adds, zz, zz * dx2);
        update(adds, x, x * dx2);
        update(adds, zzz, zzz * dx3);
        finish_chord(adds, x, y, dx3, dy);
        is_negated ^= adds;
    }

public:
    INLINE void restart(const Stored<F>& first) {
        coordinate(0) = first.x;
        coordinate(1) = first.y;
        coordinate(2) = first.zz;
        coordinate(3) = first.zzz;
        is_negated = false;
    }

    INLINE void restart(const Affine<F>& first, bool is_negative) {
        W z = loose(first.is_identity() ? F::zero() : F::one());
        restart({loose(first.x), loose(first.y), z, z});
        is_negated = is_negative && !first.is_identity();
    }

    INLINE Stored<F> total() {
        W y = coordinate(1);
        return {coordinate(0), is_negated ? negated_nonzero(y) : y, coordinate(2), coordinate(3)};
    }

    // Adds or subtracts an affine point: six products, two squares and one sum of two products.
    INLINE void add(const Affine<F>& point, bool is_negative) {
        bool adds = !point.is_identity();
        W y = loose(point.y);
        W dx = loose(point.x) * coordinate(2);
        dx = coordinate(0) - dx;
        if (needs_slow_path(adds, dx)) {
            *this = add_slowly(*this, point, is_negative);
            return;
        }
        if (is_negative != is_negated) {
            y = negated_nonzero(y);
        }
        W dy = y * coordinate(3);
        chord(adds, dx, dy - coordinate(1));
    }

    // Adds a stored sum, unless `other` is null. That takes four more products.
    INLINE void add(const Stored<F>* other) {
        W &x = coordinate(0), &y = coordinate(1), &zz = coordinate(2), &zzz = coordinate(3);
        bool adds = other != nullptr && !other->is_identity();
        if (adds && zz.is_zero()) {
            restart(*other);
            adds = false;
        }
        if (!__any_sync(WHOLE_WARP, adds)) {
            return;
        }
        // Each coordinate is loaded where it is used, so that it holds no registers until then.
        auto load = [&](W Stored<F>::* member) { return adds ? other->*member : W{}; };
        W scaled_x = x * load(&Stored<F>::zz);
        W dx = scaled_x - load(&Stored<F>::x) * zz;
        if (needs_slow_path(adds, dx)) {
            *this = add_slowly(*this, adds ? other : nullptr);
            return;
        }
        update(adds, x, scaled_x);
        update(adds, zz, zz * load(&Stored<F>::zz));
        update(adds, y, y * load(&Stored<F>::zzz));
        W dy = load(&Stored<F>::y);
        dy = (is_negated ? negated_nonzero(dy) : dy) * zzz;
        dy = dy - y;
        update(adds, zzz, zzz * load(&Stored<F>::zzz));
        chord(adds, dx, dy);
    }
};
