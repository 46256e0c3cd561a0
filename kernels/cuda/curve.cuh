// Points of y^2 = x^3 + b, over the field F. Every addition is right for all pairs of points:
// equal, opposite, or the identity.
//
// Nearly all of a proof's additions are WarpSum's. These do the rest, so their products are calls:
// inlined, they would double the time that the kernels take to compile, and save none in a proof.
#pragma once

#include "fp2.cuh"

// The first word of the identity in a key file. All its other words are zero.
constexpr u32 IDENTITY_FLAG = 0x40;

// The identity is (0, 0), as in blst. The groups have odd order, so no other point has y = 0.
template <class F>
struct Affine {
    F x, y;

    INLINE bool is_identity() const { return y.is_zero(); }

    // Reads an uncompressed point, and says whether it is on the curve. A set flag bit puts x out
    // of range, so the identity is refused too.
    INLINE bool decode(const u32* words) {
        bool x_in_range = x.decode(words);
        bool y_in_range = y.decode(words + F::LIMBS);
        F cube = F::product(F::product(x, x), x);
        F excess = F::product(y, y) - cube - curve_constant(cube);
        return x_in_range && y_in_range && excess.is_zero();
    }

    INLINE void encode(u32* words) const {
        x.encode(words);
        y.encode(words + F::LIMBS);
        if (is_identity()) {
            words[0] = IDENTITY_FLAG;
        }
    }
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

    INLINE static Xyzz from(const Affine<F>& point) {
        F z = point.is_identity() ? F::zero() : F::one();
        return {point.x, point.y, z, z};
    }

    INLINE bool is_identity() const { return zz.is_zero(); }

    // The mixed addition, in ten products.
    INLINE void add(const Affine<F>& point) {
        if (point.is_identity()) {
            return;
        }
        if (is_identity()) {
            *this = {point.x, point.y, F::one(), F::one()};
            return;
        }
        F dx = F::product(point.x, zz) - x;
        F dy = F::product(point.y, zzz) - y;
        if (dx.is_zero()) {
            *this = dy.is_zero() ? doubled(*this) : identity();
            return;
        }
        chord(dx, dy);
    }

    OUTLINE static Xyzz sum(const Xyzz& a, const Xyzz& b) {
        if (b.is_identity()) {
            return a;
        }
        if (a.is_identity()) {
            return b;
        }
        // Bring both points to a common denominator.
        F x = F::product(a.x, b.zz);
        F y = F::product(a.y, b.zzz);
        F dx = F::product(b.x, a.zz) - x;
        F dy = F::product(b.y, a.zzz) - y;
        if (dx.is_zero()) {
            return dy.is_zero() ? doubled(a) : identity();
        }
        Xyzz result = {x, y, F::product(a.zz, b.zz), F::product(a.zzz, b.zzz)};
        result.chord(dx, dy);
        return result;
    }

    OUTLINE static Xyzz doubled(const Xyzz& a) {
        F dx = a.y + a.y;
        F square = F::product(a.x, a.x);
        F dy = square + square + square;
        F dx2 = F::product(dx, dx);
        F dx3 = F::product(dx2, dx);
        F scaled_x = F::product(a.x, dx2);
        F x = F::product(dy, dy) - scaled_x - scaled_x;
        F y = F::product(dy, scaled_x - x) - F::product(a.y, dx3);
        return {x, y, F::product(a.zz, dx2), F::product(a.zzz, dx3)};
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

    // Converts without an inversion, by taking zzz as the new z.
    INLINE Jacobian<F> to_jacobian() const {
        return {F::product(x, F::product(zz, zz)), F::product(y, F::product(zzz, zzz)), zzz};
    }

    // The caller supplies 1 / zzz, or zero for the identity, so that it can batch its inversions.
    INLINE Affine<F> to_affine(const F& zzz_inverse) const {
        F z_inverse = F::product(zz, zzz_inverse);
        return {F::product(x, F::product(z_inverse, z_inverse)), F::product(y, zzz_inverse)};
    }

private:
    // Adds another point, given as its differences from this one in x and y, times zz and zzz.
    INLINE void chord(const F& dx, const F& dy) {
        F dx2 = F::product(dx, dx);
        F dx3 = F::product(dx, dx2);
        F scaled_x = F::product(x, dx2);
        zz = F::product(zz, dx2);
        zzz = F::product(zzz, dx3);
        x = F::product(dy, dy) - dx3 - scaled_x - scaled_x;
        y = F::product(dy, scaled_x - x) - F::product(y, dx3);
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
