// A running sum of points in each thread of a warp. This is the prover's hot spot.
#pragma once

#include "curve.cuh"
#include "warp_field.cuh"

// It is kept in shared memory as far as that has room, which leaves registers for more warps. So a
// thread can have only one.
template <class F>
class WarpSum {
    using W = Loose<F>;

    static constexpr int SHARED = 4 * sizeof(WarpFp) / sizeof(W);

    // The coordinates of an `Xyzz` after the shared ones.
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

    OUTLINE static WarpSum add_alone(WarpSum sum, Affine<W> point) {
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
        W run = point.x * zz - x;
        // If any thread may have equal or opposite points, each adds by itself. That includes an
        // identity for a sum, which is all zeros.
        if (__any_sync(WHOLE_WARP, adds && may_be_zero(run))) {
            *this = add_alone(*this, point);
            return;
        }
        auto update = [&](W& target, const W& value) {
            if (adds) {
                target = value;
            }
        };
        W rise = point.y * zzz - y;
        W run2 = run.squared();
        W run3 = run * run2;
        update(zz, zz * run2);
        W scaled_x = x * run2;
        update(zzz, zzz * run3);
        W new_x = rise.squared() - run3 - scaled_x - scaled_x;
        update(x, new_x);
        update(y, W::dot(rise, scaled_x - new_x, -y, run3));
    }
};
