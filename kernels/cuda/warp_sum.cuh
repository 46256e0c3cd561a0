// A running sum of points in each thread of a warp. This is the prover's hot spot.
#pragma once

#include "curve.cuh"
#include "warp_field.cuh"

template <class F>
class WarpSum {
    // While the sum is empty, this holds anything below twice the modulus.
    Xyzz<Loose<F>> sum = {};
    bool is_empty = true;

    OUTLINE static Xyzz<F> add_alone(Xyzz<F> sum, Affine<F> point) {
        sum.add(point);
        return sum;
    }

public:
    INLINE void clear() { is_empty = true; }

    INLINE Xyzz<F> total() const {
        F zz = is_empty ? F::zero() : reduced(sum.zz);
        return {reduced(sum.x), reduced(sum.y), zz, reduced(sum.zzz)};
    }

    // All threads of the warp must call together. `load` gives the point, and is called again
    // where keeping it would take registers.
    template <class Load>
    INLINE void add(Load load) {
        Affine<F> point = load();
        Loose<F> run = loose(point.x) * sum.zz - sum.x;
        // If any thread may have the identity, or equal or opposite points, each adds by itself.
        if (__any_sync(WHOLE_WARP, point.is_identity() || (!is_empty && may_be_zero(run)))) {
            Xyzz<F> exact = add_alone(total(), load());
            sum = {loose(exact.x), loose(exact.y), loose(exact.zz), loose(exact.zzz)};
            is_empty = exact.is_identity();
            return;
        }
        sum.chord(run, loose(point.y) * sum.zzz - sum.y);
        if (is_empty) {
            point = load();
            sum = {loose(point.x), loose(point.y), loose(F::one()), loose(F::one())};
        }
        is_empty = false;
    }
};
