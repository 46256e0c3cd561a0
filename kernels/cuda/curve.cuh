// Points of y^2 = x^3 + b, over the field F. Every addition is right for all pairs of points:
// equal, opposite, or the identity.
#pragma once

#include "fp2.cuh"

// The identity is (0, 0), as in blst. The groups have odd order, so no other point has y = 0.
template <class F>
struct Affine {
    F x, y;

    INLINE bool is_identity() const { return y.is_zero(); }
};

// The point (x / z^2, y / z^3), which is how blst keeps a projective point.
template <class F>
struct Jacobian {
    F x, y, z;
};

// The point (x / zz, y / zzz), where zz^3 = zzz^2. The identity has zz = 0.
//
// Adding an affine point takes fewer products in these coordinates than in any other that needs no
// inversion.
template <class F>
struct Xyzz {
    F x, y, zz, zzz;

    INLINE static Xyzz identity() { return {F::zero(), F::zero(), F::zero(), F::zero()}; }

    INLINE bool is_identity() const { return zz.is_zero(); }

    // Six products, two squares and one sum of two products.
    INLINE void add(const Affine<F>& point) {
        if (point.is_identity()) {
            return;
        }
        if (is_identity()) {
            *this = {point.x, point.y, F::one(), F::one()};
            return;
        }
        F run = point.x * zz - x;
        F rise = point.y * zzz - y;
        if (run.is_zero()) {
            *this = rise.is_zero() ? doubled(*this) : identity();
            return;
        }
        chord(run, rise);
    }

    OUTLINE static Xyzz sum(Xyzz a, Xyzz b) {
        if (b.is_identity()) {
            return a;
        }
        if (a.is_identity()) {
            return b;
        }
        // Bring both to one denominator.
        F x = a.x * b.zz;
        F y = a.y * b.zzz;
        F run = b.x * a.zz - x;
        F rise = b.y * a.zzz - y;
        if (run.is_zero()) {
            return rise.is_zero() ? doubled(a) : identity();
        }
        Xyzz result = {x, y, a.zz * b.zz, a.zzz * b.zzz};
        result.chord(run, rise);
        return result;
    }

    OUTLINE static Xyzz doubled(Xyzz a) {
        F run = a.y + a.y;
        F square = F::product(a.x, a.x);
        F rise = square + square + square;
        F run2 = F::product(run, run);
        F run3 = F::product(run2, run);
        F scaled_x = F::product(a.x, run2);
        F x = F::product(rise, rise) - scaled_x - scaled_x;
        F y = F::product(rise, scaled_x - x) - F::product(a.y, run3);
        return {x, y, F::product(a.zz, run2), F::product(a.zzz, run3)};
    }

    INLINE Xyzz times(u32 factor) const {
        Xyzz result = identity();
        ROLLED
        for (int bit = 31 - __clz(factor); bit >= 0; bit--) {
            result = doubled(result);
            if (factor >> bit & 1) {
                result = sum(result, *this);
            }
        }
        return result;
    }

    // Takes zzz for the new z.
    INLINE Jacobian<F> to_jacobian() const {
        return {F::product(x, F::product(zz, zz)), F::product(y, F::product(zzz, zzz)), zzz};
    }

    // Given 1 / zzz, or zero for the identity.
    INLINE Affine<F> to_affine(const F& zzz_inverse) const {
        F z_inverse = F::product(zz, zzz_inverse);
        return {F::product(x, F::product(z_inverse, z_inverse)), F::product(y, zzz_inverse)};
    }

private:
    // Adds the point that lies `run` to the right and `rise` above, over this one's denominators.
    INLINE void chord(const F& run, const F& rise) {
        F run2 = run.squared();
        F run3 = run * run2;
        F scaled_x = x * run2;
        zz = zz * run2;
        zzz = zzz * run3;
        x = rise.squared() - run3 - scaled_x - scaled_x;
        y = F::dot(rise, scaled_x - x, -y, run3);
    }
};

// The constant b of G1, which is 4.
INLINE Fp curve_constant(const Fp&) {
    Fp two = Fp::one() + Fp::one();
    return two + two;
}

// The constant b of G2, which is 4 + 4i.
INLINE Fp2 curve_constant(const Fp2& any) {
    return {curve_constant(any.real), curve_constant(any.real)};
}
