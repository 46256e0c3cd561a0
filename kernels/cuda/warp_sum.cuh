// A running sum of points in each thread of a warp. This is the prover's hot spot.
#pragma once

#include "curve.cuh"
#include "warp_field.cuh"

// The sum's coordinates are kept in shared memory as far as they fit, which leaves registers for
// more warps. A thread has one place there, so it can have only one WarpSum.
template <class F>
class WarpSum {
    using W = Loose<F>;

    static constexpr int SHARED = 4 * sizeof(WarpFp) / sizeof(W);

    // The coordinates that do not fit in shared memory.
    W own[SHARED < 4 ? 4 - SHARED : 1] = {};

    INLINE W& coordinate(int i) {
        __shared__ W shared[SHARED][ADDER_THREADS];
        return i < SHARED ? shared[i][threadIdx.x] : own[i - SHARED];
    }

    INLINE void set(const Xyzz<W>& point) {
        coordinate(0) = point.x;
        coordinate(1) = point.y;
        coordinate(2) = point.zz;
        coordinate(3) = point.zzz;
    }

    OUTLINE static WarpSum add_slowly(WarpSum sum, Affine<W> point) {
        Xyzz<F> exact = sum.total();
        exact.add({reduced(point.x), reduced(point.y)});
        sum.set({loose(exact.x), loose(exact.y), loose(exact.zz), loose(exact.zzz)});
        return sum;
    }

public:
    INLINE explicit WarpSum(const Affine<W>& first) { restart(first); }

    INLINE void restart(const Affine<W>& first) {
        W z = loose(first.is_identity() ? F::zero() : F::one());
        set({first.x, first.y, z, z});
    }

    INLINE Xyzz<F> total() {
        return {reduced(coordinate(0)), reduced(coordinate(1)), reduced(coordinate(2)),
                reduced(coordinate(3))};
    }

    // As `Xyzz::add`, but all threads of the warp must call together.
    INLINE void add(const Affine<W>& point) {
        W &x = coordinate(0), &y = coordinate(1), &zz = coordinate(2), &zzz = coordinate(3);
        bool adds = !point.is_identity();
        W dx = point.x * zz - x;
        // The formulas below fail for equal or opposite points, and for a sum that is the identity.
        // All those give dx = 0. If any thread may have one, the whole warp takes the slow path.
        if (__any_sync(WHOLE_WARP, adds && may_be_zero(dx))) {
            *this = add_slowly(*this, point);
            return;
        }
        auto update = [&](W& target, const W& value) {
            if (adds) {
                target = value;
            }
        };
        W dy = point.y * zzz - y;
        W dx2 = dx.squared();
        W dx3 = dx * dx2;
        update(zz, zz * dx2);
        W scaled_x = x * dx2;
        update(zzz, zzz * dx3);
        W new_x = dy.squared() - dx3 - scaled_x - scaled_x;
        update(x, new_x);
        update(y, W::dot(dy, scaled_x - new_x, -y, dx3));
    }
};
