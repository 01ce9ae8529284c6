// Softmax's exponential on a CPU, in C and in OpenCL. The includer supplies vf32 and its functions, as in
// simd.h, and vu32, a vector of as many unsigned integers.
#pragma once

// exp(x) for x <= 0, as 2^n * exp(r) with |r| <= ln(2) / 2. Exactly 0 below -87.7; NaN stays NaN.
INLINE vf32 power_of_e(vf32 x) {
    // Adding this rounds to a whole number, and leaves n + 127, the exponent of 2^n, in the low bits.
    const vf32 rounder = vf_splat(0x1.8p23f + 127);
    x = vf_max(vf_splat(-88.0f), x);
    union {
        vf32 value;
        vu32 bits;
    } power = {vf_fma(x, vf_splat(1.44269504f), rounder)};
    vf32 n = power.value - rounder;
    power.bits <<= 23;
    vf32 r = vf_fma(n, vf_splat(2.12194440e-4f), vf_fma(n, vf_splat(-0.693359375f), x));  // ln 2 in two parts

    vf32 series = vf_fma(r, vf_splat(1.0f / 720), vf_splat(1.0f / 120));
    series = vf_fma(r, series, vf_splat(1.0f / 24));
    series = vf_fma(r, series, vf_splat(1.0f / 6));
    series = vf_fma(r, series, vf_splat(1.0f / 2));
    series = vf_fma(r, series, vf_splat(1.0f));
    return vf_fma(r * power.value, series, power.value);
}
