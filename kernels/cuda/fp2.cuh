// The field of G2's coordinates: real + imaginary * i, where i^2 = -1.
//
// Its products are calls. Inlined, one point addition would overflow the instruction cache.
#pragma once

#include "field.cuh"

struct Fp2 {
    static constexpr int LIMBS = 2 * Fp::LIMBS;

    Fp real, imaginary;

    INLINE static Fp2 zero() { return {Fp::zero(), Fp::zero()}; }

    INLINE static Fp2 one() { return {Fp::one(), Fp::zero()}; }

    INLINE bool is_zero() const { return real.is_zero() && imaginary.is_zero(); }

    INLINE Fp2 operator+(const Fp2& other) const {
        return {real + other.real, imaginary + other.imaginary};
    }

    INLINE Fp2 operator-(const Fp2& other) const {
        return {real - other.real, imaginary - other.imaginary};
    }

    INLINE Fp2 operator-() const { return {-real, -imaginary}; }

    // Two sums of products cost the multiplier what Karatsuba's three products do, and add less.
    INLINE Fp2 operator*(const Fp2& other) const {
        return {sum_of_products(real, other.real, -imaginary, other.imaginary),
                sum_of_products(real, other.imaginary, imaginary, other.real)};
    }

    INLINE Fp2 squared() const {
        return {Fp::product(real + imaginary, real - imaginary),
                Fp::product(real + real, imaginary)};
    }

    INLINE static Fp2 dot(const Fp2& a, const Fp2& b, const Fp2& c, const Fp2& d) {
        return a * b + c * d;
    }

    INLINE static Fp2 product(const Fp2& a, const Fp2& b) { return a * b; }

    INLINE Fp2 inverse() const {
        Fp scale = sum_of_products(real, real, imaginary, imaginary).inverse();
        return {Fp::product(real, scale), Fp::product(-imaginary, scale)};
    }

    // Key files put the imaginary part first.
    INLINE bool decode(const u32* words) {
        bool in_range = imaginary.decode(words);
        return real.decode(words + Fp::LIMBS) && in_range;
    }

    INLINE void encode(u32* words) const {
        imaginary.encode(words);
        real.encode(words + Fp::LIMBS);
    }

private:
    OUTLINE static Fp sum_of_products(Fp a, Fp b, Fp c, Fp d) { return Fp::dot(a, b, c, d); }
};
