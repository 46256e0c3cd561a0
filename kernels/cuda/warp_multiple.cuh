// A point of G1 times a scalar, in each thread of a warp. Deriving a key spends its time here.
//
// No formula uses the curve's constant b. So points with the same denominators can be taken as
// affine points of another curve, and the denominators put back at the end. That makes the given
// point and its whole table affine without an inversion.
//
// No addition meets equal or opposite points. Their difference would be some a + b * w that is
// zero as a scalar, and all those are longer than any that a scalar is cut into.
#pragma once

#include "glv.cuh"
#include "warp_sum.cuh"

// All threads of a warp must use it together. The running sum is in Jacobian coordinates, in shared
// memory, so a thread can have only one.
class WarpMultiple {
    using W = WarpFp;

public:
    struct Entry {
        W x, y, beta_x;
    };

private:
    // Whether the coordinates are those of the sum's negative. Both formulas are shorter for that.
    bool is_negated = false;
    bool has_started = false;

    INLINE static W& coordinate(int i) {
        __shared__ W shared[4][ADDER_THREADS];
        return shared[i][threadIdx.x];
    }

    INLINE static W beta_power(u32 exponent) {
        return loose(Fp::from_limbs(BETA_POWERS[exponent - 1]));
    }

    // 3/2 of a square, not reduced. The square is below 1.41p, so this is below 2.62p.
    INLINE static W three_halves(W square) {
        W half = square;
        if (square.limb[0] & 1) {
            add_words<W::LIMBS>(half.limb, FP_MODULUS, half.limb);
        }
        UNROLL
        for (int i = 0; i < W::LIMBS; i++) {
            half.limb[i] =
                __funnelshift_r(half.limb[i], i + 1 < W::LIMBS ? half.limb[i + 1] : 0, 1);
        }
        add_words<W::LIMBS>(square.limb, half.limb, square.limb);
        return square;
    }

    // Fills in the table's first `entries`, and returns their common z.
    //
    // Meloni's addition takes two points with the same z. It also gives the first of them with the
    // sum's z, which is what the next addition needs.
    INLINE static W make_table(const Xyzz<Fp>& point, u32 entries, const u32* steps, Entry* table) {
        W &x = coordinate(0), &y = coordinate(1), &step_x = coordinate(2), &step_y = coordinate(3);
        table[0].x = x = step_x = loose(point.x);
        table[0].y = y = step_y = loose(point.y);
        u32 last = 0;
        ROLLED
        while (__any_sync(WHOLE_WARP, last + 1 < entries)) {
            Entry& entry = table[++last];
            Digit unit = {static_cast<unsigned char>(steps[last])};
            if (unit.rotation() != 0) {
                step_x = step_x * beta_power(unit.rotation());
            }
            if (unit.is_negative()) {
                step_y = -step_y;
            }
            // For now this holds the ratio of the entry's z to the one before.
            entry.beta_x = x - step_x;
            W dx2 = (x - step_x).squared();
            x = x * dx2;
            step_x = step_x * dx2;
            W dy = y - step_y;
            step_y = step_y * (x - step_x);
            entry.x = x = dy.squared() - x - step_x;
            entry.y = y = dy * (step_x - x) - step_y;
        }

        W& z = x;
        z = loose(Fp::one());
        ROLLED
        for (int i = last; i >= 0; i--) {
            Entry& entry = table[i];
            if (i < int(last)) {
                W zz = z.squared();
                entry.x = entry.x * zz;
                zz = zz * z;
                entry.y = entry.y * zz;
            }
            if (i > 0) {
                z = z * entry.beta_x;
            }
            entry.beta_x = entry.x * beta_power(1);
        }
        return z;
    }

    // Three products and four squares, of which the last two share a reduction. The usual formula's
    // z is halved, which removes its factors of 4 and 8.
    //
    // Nothing that is reduced exceeds 7.3p^2, as `WarpFp::reduce` needs. The top limbs of `slope`,
    // `run` and twice `yy` add up to less than 2^32, as `Wide` needs.
    INLINE void twice() {
        W &x = coordinate(0), &y = coordinate(1), &z = coordinate(2);
        z = z * y;
        y = y.squared();
        W slope = three_halves(x.squared());
        x = x * y;
        W new_x = slope.squared();
        new_x = new_x - x - x;
        W run = new_x - x;
        x = new_x;
        W yy = y;
        y = W::reduce(Wide<W::LIMBS>::product_plus_square(slope.limb, run.limb, yy.limb));
        is_negated = !is_negated;
    }

    // Six products, three squares and one sum of two products.
    INLINE void add(Digit digit, const Entry* table) {
        W &x = coordinate(0), &y = coordinate(1), &z = coordinate(2);
        const Entry& entry = table[digit.is_zero() ? 0 : digit.entries() - 1];
        // The three cube roots of unity add up to zero.
        auto term_x = [&] {
            W rotated = *(digit.rotation() == 0 ? &entry.x : &entry.beta_x);
            return digit.rotation() == 2 ? -(rotated + entry.x) : rotated;
        };
        auto term_y = [&] { return digit.is_negative() != is_negated ? -entry.y : entry.y; };

        bool adds = !digit.is_zero() && has_started;
        if (!digit.is_zero() && !has_started) {
            x = term_x();
            y = term_y();
            z = loose(Fp::one());
            has_started = true;
        }
        if (!__any_sync(WHOLE_WARP, adds)) {
            return;
        }
        W dx = z.squared();
        W dy = dx * z;
        dx = dx * term_x();
        dx = x - dx;
        dy = dy * term_y();
        dy = dy - y;
        // The rest is as in `WarpSum::chord`.
        update(adds, z, z * dx);
        W dx2 = dx.squared();
        update(adds, x, x * dx2);
        finish_chord(adds, x, y, dx * dx2, dy);
        is_negated ^= adds;
    }

public:
    INLINE static Xyzz<Fp> of(const Xyzz<Fp>& point, const Fr& scalar, const Recoding& recoding) {
        W &x = coordinate(0), &y = coordinate(1), &z = coordinate(2), &table_z = coordinate(3);
        Digits digits(scalar, recoding);
        Entry table[MAX_ENTRIES];
        table_z = make_table(point, digits.entries, recoding.steps, table);

        WarpMultiple sum;
        ROLLED
        for (int bit = MAX_DIGITS - 1; bit >= 0; bit--) {
            Digit digit = bit < digits.length ? digits.at[bit] : Digit{0};
            if (__any_sync(WHOLE_WARP, sum.has_started)) {
                sum.twice();
            }
            if (__any_sync(WHOLE_WARP, !digit.is_zero())) {
                sum.add(digit, table);
            }
        }

        z = z * table_z;
        W zz = z.squared();
        z = z * zz;
        zz = zz * loose(point.zz);
        z = z * loose(point.zzz);
        Stored<Fp> product = {x, sum.is_negated != digits.is_negated ? -y : y, zz, z};
        return sum.has_started ? reduced(product) : Xyzz<Fp>::identity();
    }
};
