// The two prime fields of BLS12-381, lowest limb first. With R = 2^(32 * LIMBS), ONE is R and
// R_SQUARED is R^2, both reduced, and MINUS_INVERSE is -1 / modulus modulo 2^32.
#pragma once

#include "prelude.cuh"

// The field of the coordinates.
__constant__ constexpr u32 FP_MODULUS[12] = {
    0xffffaaab, 0xb9feffff, 0xb153ffff, 0x1eabfffe, 0xf6b0f624, 0x6730d2a0,
    0xf38512bf, 0x64774b84, 0x434bacd7, 0x4b1ba7b6, 0x397fe69a, 0x1a0111ea,
};
__constant__ constexpr u32 FP_TWICE_MODULUS[12] = {
    0xffff5556, 0x73fdffff, 0x62a7ffff, 0x3d57fffd, 0xed61ec48, 0xce61a541,
    0xe70a257e, 0xc8ee9709, 0x869759ae, 0x96374f6c, 0x72ffcd34, 0x340223d4,
};
__constant__ constexpr u32 FP_ONE[12] = {
    0x0002fffd, 0x76090000, 0xc40c0002, 0xebf4000b, 0x53c758ba, 0x5f489857,
    0x70525745, 0x77ce5853, 0xa256ec6d, 0x5c071a97, 0xfa80e493, 0x15f65ec3,
};
__constant__ constexpr u32 FP_R_SQUARED[12] = {
    0x1c341746, 0xf4df1f34, 0x09d104f1, 0x0a76e6a6, 0x4c95b6d5, 0x8de5476c,
    0x939d83c0, 0x67eb88a9, 0xb519952d, 0x9a793e85, 0x92cae3aa, 0x11988fe5,
};

struct FpParams {
    static constexpr int LIMBS = 12;
    static constexpr u32 MINUS_INVERSE = 0xfffcfffd;
    INLINE static constexpr const u32* modulus() { return FP_MODULUS; }
    INLINE static const u32* one() { return FP_ONE; }
    INLINE static const u32* r_squared() { return FP_R_SQUARED; }
};

// The field of the scalars.
__constant__ constexpr u32 FR_MODULUS[8] = {
    0x00000001, 0xffffffff, 0xfffe5bfe, 0x53bda402, 0x09a1d805, 0x3339d808, 0x299d7d48, 0x73eda753,
};
__constant__ constexpr u32 FR_ONE[8] = {
    0xfffffffe, 0x00000001, 0x00034802, 0x5884b7fa, 0xecbc4ff5, 0x998c4fef, 0xacc5056f, 0x1824b159,
};
__constant__ constexpr u32 FR_R_SQUARED[8] = {
    0xf3f29c6d, 0xc999e990, 0x87925c23, 0x2b6cedcb, 0x7254398f, 0x05d31496, 0x9f59ff11, 0x0748d9d9,
};

struct FrParams {
    static constexpr int LIMBS = 8;
    static constexpr u32 MINUS_INVERSE = 0xffffffff;
    INLINE static constexpr const u32* modulus() { return FR_MODULUS; }
    INLINE static const u32* one() { return FR_ONE; }
    INLINE static const u32* r_squared() { return FR_R_SQUARED; }
};
