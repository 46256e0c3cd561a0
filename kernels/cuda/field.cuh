// Prime fields in Montgomery form. Elements are fully reduced, and laid out in memory as in blst.
#pragma once

#include "bls12_381.cuh"
#include "integer.cuh"
#include "montgomery.cuh"

template <class Params>
struct alignas(16) Field {
    static constexpr int LIMBS = Params::LIMBS;

    u32 limb[LIMBS];

    INLINE static Field from_limbs(const u32* limbs) {
        Field result;
        UNROLL
        for (int i = 0; i < LIMBS; i++) {
            result.limb[i] = limbs[i];
        }
        return result;
    }

    INLINE static Field zero() { return Field{}; }

    INLINE static Field one() { return from_limbs(Params::one()); }

    INLINE bool is_zero() const {
        u32 any = 0;
        UNROLL
        for (int i = 0; i < LIMBS; i++) {
            any |= limb[i];
        }
        return any == 0;
    }

    INLINE Field operator+(const Field& other) const {
        Field sum;
        add_words<LIMBS>(limb, other.limb, sum.limb);
        bring_below<LIMBS>(sum.limb, Params::modulus());
        return sum;
    }

    INLINE Field operator-(const Field& other) const {
        Field difference;
        subtract_modulo<LIMBS>(limb, other.limb, Params::modulus(), difference.limb);
        return difference;
    }

    INLINE Field operator-() const { return zero() - *this; }

    INLINE Field operator*(const Field& other) const {
        Montgomery<Params> sum;
        sum.start(limb, other.limb[0]);
        sum.reduce();
        UNROLL
        for (int i = 1; i < LIMBS; i++) {
            sum.shift_and_add(limb, other.limb[i]);
            sum.reduce();
        }
        return finish(sum);
    }

    // This element times `word`, divided by 2^32. It takes an eighth of a product's time or less.
    INLINE Field times_word(u32 word) const {
        Montgomery<Params> sum;
        sum.start(limb, word);
        sum.reduce();
        return finish(sum);
    }

    // Computes each cross product once, and doubles it. That needs two spare bits above the
    // modulus, which the scalar field does not have.
    INLINE Field squared() const {
        if constexpr (!HAS_SPARE_BITS) {
            return *this * *this;
        } else {
            Montgomery<Params> sum;
            UNROLL
            for (int i = 0; i < LIMBS; i++) {
                u32 row[LIMBS];
                UNROLL
                for (int j = 0; j < LIMBS; j++) {
                    row[j] = square_factor(limb, i, j);
                }
                if (i == 0) {
                    sum.start(row, limb[0]);
                } else {
                    sum.shift_and_add(row, limb[i], i);
                }
                sum.reduce();
            }
            return finish(sum);
        }
    }

    // a * b + c * d, with one reduction.
    INLINE static Field dot(const Field& a, const Field& b, const Field& c, const Field& d) {
        static_assert(HAS_SPARE_BITS, "the running sum reaches three times the modulus");
        Montgomery<Params> sum;
        UNROLL
        for (int i = 0; i < LIMBS; i++) {
            if (i == 0) {
                sum.start(a.limb, b.limb[0]);
            } else {
                sum.shift_and_add(a.limb, b.limb[i]);
            }
            sum.add(c.limb, d.limb[i]);
            sum.reduce();
        }
        return finish(sum);
    }

    // The product as a call, for code that is rarely run or would otherwise be too long.
    OUTLINE static Field product(Field a, Field b) { return a * b; }

    // The inverse, by Fermat's little theorem. Zero gives zero.
    OUTLINE Field inverse() const {
        u32 two[LIMBS] = {2};
        Field exponent;
        subtract_words<LIMBS>(Params::modulus(), two, exponent.limb);
        Field power = one();
        ROLLED
        for (int bit = 32 * LIMBS - 1; bit >= 0; bit--) {
            power = product(power, power);
            if (exponent.limb[bit / 32] >> (bit % 32) & 1) {
                power = product(power, *this);
            }
        }
        return power;
    }

    // Converts from Montgomery form to the plain integer.
    INLINE Field to_integer() const {
        Montgomery<Params> sum;
        sum.start(limb, 1);
        sum.reduce();
        UNROLL
        for (int i = 1; i < LIMBS; i++) {
            sum.shift_and_add(limb, 0, LIMBS);
            sum.reduce();
        }
        return finish(sum);
    }

    // Reads a big-endian integer, and says whether it is less than the modulus.
    INLINE bool decode(const u32* words) {
        Field integer, unused;
        UNROLL
        for (int i = 0; i < LIMBS; i++) {
            integer.limb[i] = swap_bytes(words[LIMBS - 1 - i]);
        }
        *this = product(integer, from_limbs(Params::r_squared()));
        return subtract_words<LIMBS>(integer.limb, Params::modulus(), unused.limb) != 0;
    }

    INLINE void encode(u32* words) const {
        Field integer = product(*this, Field{{1}});
        UNROLL
        for (int i = 0; i < LIMBS; i++) {
            words[LIMBS - 1 - i] = swap_bytes(integer.limb[i]);
        }
    }

    // The fully reduced result of a Montgomery product, after its last `reduce`.
    INLINE static Field finish(const Montgomery<Params>& sum) {
        Field result;
        sum.finish(result.limb);
        bring_below<LIMBS>(result.limb, Params::modulus());
        return result;
    }

private:
    static constexpr bool HAS_SPARE_BITS = LIMBS == FpParams::LIMBS;

    INLINE static u32 swap_bytes(u32 word) { return __byte_perm(word, 0, 0x0123); }
};

using Fp = Field<FpParams>;
using Fr = Field<FrParams>;
