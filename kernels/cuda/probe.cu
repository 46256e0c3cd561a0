// Applies each field and curve operation to pairs of operands, so that tests can see the results.

#include "warp_sum.cuh"

template <class F>
INLINE void probe_field(const F* left, const F* right, u32 count, F* results) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    F a = left[i];
    F b = right[i];
    results += 7 * i;
    results[0] = a + b;
    results[1] = a - b;
    results[2] = -a;
    results[3] = a * b;
    results[4] = a.squared();
    results[5] = a.inverse();
    if constexpr (F::LIMBS == Fr::LIMBS) {
        results[6] = a * a + b * b;
    } else {
        results[6] = F::dot(a, a, b, b);
    }
}

// A WarpFp has two representations of each element, x and x + p. This picks one.
INLINE WarpFp loosened(const Fp& value, bool greater) {
    WarpFp result = loose(value);
    if (greater) {
        add_words<Fp::LIMBS>(value.limb, FP_MODULUS, result.limb);
    }
    return result;
}

INLINE WarpFp2 loosened(const Fp2& value, bool greater) {
    return {loosened(value.real, greater), loosened(value.imaginary, greater)};
}

// Four neighbouring threads take the four choices of lesser and greater operands.
template <class F>
INLINE void probe_warp_field(const F* left, const F* right, u32 count, F* results) {
    u32 i = min(thread_index(), count - 1);
    Loose<F> a = loosened(left[i], i % 2);
    Loose<F> b = loosened(right[i], i / 2 % 2);
    Loose<F> all[] = {a + b, a - b, -a, a * b, a.squared(), Loose<F>::dot(a, a, b, b)};
    if (thread_index() < count) {
        for (u32 k = 0; k < 6; k++) {
            results[6 * i + k] = reduced(all[k]);
        }
    }
}

// The same point in XYZZ coordinates, with the given z in place of one.
template <class F>
INLINE Xyzz<F> with_denominator(const Affine<F>& point, const F& z) {
    if (point.is_identity()) {
        return Xyzz<F>::identity();
    }
    F zz = F::product(z, z);
    F zzz = F::product(zz, z);
    return {F::product(point.x, zz), F::product(point.y, zzz), zz, zzz};
}

template <class F>
INLINE void probe_curve(const Affine<F>* left, const Affine<F>* right, u32 count,
                        Jacobian<F>* results) {
    u32 i = thread_index();
    if (i >= count) {
        return;
    }
    Affine<F> b = right[i];
    Xyzz<F> a = with_denominator(left[i], left[i].y);
    Xyzz<F> mixed = a;
    mixed.add(b);
    results += 4 * i;
    results[0] = mixed.to_jacobian();
    results[1] = Xyzz<F>::sum(a, with_denominator(b, b.x)).to_jacobian();
    results[2] = Xyzz<F>::doubled(a).to_jacobian();
    results[3] = a.times(i).to_jacobian();
}

KERNEL(probe_fr, 128, 1, const Fr* left, const Fr* right, u32 count, Fr* results) {
    probe_field(left, right, count, results);
}

KERNEL(probe_fp, 128, 1, const Fp* left, const Fp* right, u32 count, Fp* results) {
    probe_field(left, right, count, results);
}

KERNEL(probe_fp2, 128, 1, const Fp2* left, const Fp2* right, u32 count, Fp2* results) {
    probe_field(left, right, count, results);
}

KERNEL(probe_warp_fp, ADDER_THREADS, 1, const Fp* left, const Fp* right, u32 count, Fp* results) {
    probe_warp_field(left, right, count, results);
}

KERNEL(probe_warp_fp2, ADDER_THREADS, 1, const Fp2* left, const Fp2* right, u32 count,
       Fp2* results) {
    probe_warp_field(left, right, count, results);
}

KERNEL(probe_g1, 128, 1, const Affine<Fp>* left, const Affine<Fp>* right, u32 count,
       Jacobian<Fp>* results) {
    probe_curve(left, right, count, results);
}

KERNEL(probe_g2, 128, 1, const Affine<Fp2>* left, const Affine<Fp2>* right, u32 count,
       Jacobian<Fp2>* results) {
    probe_curve(left, right, count, results);
}
