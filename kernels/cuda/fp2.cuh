// The field of G2's coordinates: real + imaginary * i, where i^2 = -1.
//
// Products are function calls. If they were inlined, one point addition would overflow the
// instruction cache.
#pragma once

#include "field.cuh"

template <class Real>
struct Complex {
    static constexpr int LIMBS = 2 * Real::LIMBS;

    Real real, imaginary;

    INLINE static Complex zero() { return {Real::zero(), Real::zero()}; }

    INLINE static Complex one() { return {Real::one(), Real::zero()}; }

    INLINE bool is_zero() const { return real.is_zero() && imaginary.is_zero(); }

    INLINE Complex operator+(const Complex& other) const {
        return {real + other.real, imaginary + other.imaginary};
    }

    INLINE Complex operator-(const Complex& other) const {
        return {real - other.real, imaginary - other.imaginary};
    }

    INLINE Complex operator-() const { return {-real, -imaginary}; }

    // Two sums of products need as many multiplications as Karatsuba's three products, because each
    // sum has only one reduction. They also need fewer additions.
    INLINE Complex operator*(const Complex& other) const {
        return {sum_of_products(real, other.real, -imaginary, other.imaginary),
                sum_of_products(real, other.imaginary, imaginary, other.real)};
    }

    INLINE Complex squared() const {
        return {Real::product(real + imaginary, real - imaginary),
                Real::product(real + real, imaginary)};
    }

    INLINE static Complex dot(const Complex& a, const Complex& b, const Complex& c,
                              const Complex& d) {
        return a * b + c * d;
    }

    OUTLINE static Complex product(const Complex& a, const Complex& b) { return a * b; }

    INLINE Complex inverse() const {
        Real scale = sum_of_products(real, real, imaginary, imaginary).inverse();
        return {Real::product(real, scale), Real::product(-imaginary, scale)};
    }

    // Key files put the imaginary part first.
    INLINE bool decode(const u32* words) {
        bool in_range = imaginary.decode(words);
        return real.decode(words + Real::LIMBS) && in_range;
    }

    INLINE void encode(u32* words) const {
        imaginary.encode(words);
        real.encode(words + Real::LIMBS);
    }

private:
    OUTLINE static Real sum_of_products(Real a, Real b, Real c, Real d) {
        return Real::dot(a, b, c, d);
    }
};

using Fp2 = Complex<Fp>;
