// Turns the parameter ISA (plain, avx2, avx512, neon or sve) into something that #if can test:
//
//     #if ISA_IS(avx2)
//
// Left out, it is the widest fixed-width set that the target has. One that the target lacks stops the
// build with "unsupported", which the workbench reports as that status.
#ifndef WORKBENCH_ISA_H
#define WORKBENCH_ISA_H

#define HAS_AVX2 (__AVX2__ && __FMA__ && __F16C__)
#define HAS_AVX512 (__AVX512F__ && __AVX512BW__ && __AVX512DQ__ && __AVX512VL__)

#ifndef ISA
#if HAS_AVX512
#define ISA avx512
#elif HAS_AVX2
#define ISA avx2
#elif __aarch64__
#define ISA neon
#else
#define ISA plain
#endif
#endif

#define ISA_NUMBER_plain 1
#define ISA_NUMBER_avx2 2
#define ISA_NUMBER_avx512 3
#define ISA_NUMBER_neon 4
#define ISA_NUMBER_sve 5
#define ISA_PASTE(name) ISA_NUMBER_##name
#define ISA_NUMBER(name) ISA_PASTE(name)
#define ISA_IS(name) (ISA_NUMBER(ISA) == ISA_NUMBER_##name)

#if ISA_IS(avx512) && !HAS_AVX512
#error unsupported: this processor has no AVX-512
#elif ISA_IS(avx2) && !HAS_AVX2
#error unsupported: this processor has no AVX2
#elif ISA_IS(neon) && !__aarch64__
#error unsupported: this processor has no NEON
#elif ISA_IS(sve) && !__ARM_FEATURE_SVE
#error unsupported: this processor has no SVE
#elif ISA_IS(avx512) || ISA_IS(avx2)
#include <immintrin.h>
#elif ISA_IS(neon)
#include <arm_neon.h>
#elif ISA_IS(sve)
#include <arm_neon.h>
#include <arm_sve.h>
#elif !ISA_IS(plain)
#error ISA must be plain, avx2, avx512, neon or sve
#endif

#endif
