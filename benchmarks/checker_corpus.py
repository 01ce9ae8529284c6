"""Right kernels with hard numerics, and mutants of them with small realistic bugs.

A body is the code for work-item `i`, in what OpenCL C and C have in common. A mutant replaces one piece of that text.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from ml_dtypes import bfloat16
from scipy import special

import workbench as wb

F32, F16, F64 = np.float32, np.float16, np.float64
TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "half",
    "bfloat16": "ushort",
    "int8": "schar",
    "int32": "int",
}

PRELUDES = {
    "opencl": """
        #pragma OPENCL EXTENSION cl_khr_fp64 : enable
        typedef char schar;
        #define G __global
        static void add_atomically(G float *to, float value) {
            int seen;
            do seen = *(volatile G int *)to;
            while (atomic_cmpxchg((volatile G int *)to, seen, as_int(as_float(seen) + value)) != seen);
        }
    """,
    "c": """
        #include <math.h>
        #include "workbench.h"
        typedef signed char schar;
        typedef unsigned short ushort;
        typedef unsigned uint;
        typedef _Float16 half;
        #define G
        #define exp expf
        #define log logf
        #define tanh tanhf
        #define sqrt sqrtf
        #define sin sinf
        #define cos cosf
        #define erf erff
        #define fabs fabsf
        #define fmax fmaxf
        #define fmin fminf
        #define vload_half(i, p) ((float)(p)[i])
        #define vstore_half(v, i, p) ((p)[i] = (v))
        static uint as_uint(float f) { return (union { float f; uint u; }){f}.u; }
        static float as_float(uint u) { return (union { uint u; float f; }){u}.f; }
        static void add_atomically(float *to, float value) {
            float seen = *to, sum;
            do sum = seen + value;
            while (!__atomic_compare_exchange(to, &seen, &sum, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
        }
    """,
}
SHARED = """
    #define FOR(k, n) for (int k = 0; k < (n); k++)
    static float from_bf16(ushort bits) { return as_float((uint)bits << 16); }
    static ushort to_bf16(float f) { return (as_uint(f) + 0x7FFF + (as_uint(f) >> 16 & 1)) >> 16; }
    static float as_f16(float f) { return as_float((as_uint(f) + 0x1000) & ~0x1FFFu); }
"""


@dataclass
class Case:
    """`inputs` makes the arrays from a random generator. An input called `y` is updated in place."""

    name: str
    inputs: Callable
    reference: Callable
    items: int
    body: str
    mutants: dict[str, tuple[str, str]] = field(default_factory=dict)
    dtype: type = F32

    def kernel(self, language: str, mutant: str | None = None, *, with_reference: bool) -> wb.Kernel:
        """The parameter BUG chooses the mutant. There is only `expect=` unless `with_reference`, and never a tolerance."""
        inputs = self.inputs(np.random.default_rng(0))
        expect = None if with_reference else np.atleast_1d(self.reference(**{n: a.copy() for n, a in inputs.items()}))
        args = inputs | {"y": wb.InOut(inputs["y"], expect) if "y" in inputs else wb.Out(expect, dtype=self.dtype)}
        body = self.body
        if mutant:
            right, wrong = self.mutants[mutant]
            assert right in body, (self.name, mutant)
            body = f"if (BUG) {{ {body.replace(right, wrong, 1)} }} else {{ {body} }}"
        types = {name: TYPES[np.dtype(self.dtype if name == "y" else args[name].dtype).name] for name in args}
        parameters = ", ".join(f"G {kind} *{name}" for name, kind in types.items())
        if language == "opencl":
            entry = f"__kernel void run({parameters}) {{ int i = get_global_id(0); {body} }}"
        else:
            unpacked = ", ".join(f"((void **)all)[{number}]" for number in range(len(args)))
            entry = f"""
                static void item(int i, {parameters}) {{ {body} }}
                static void piece(void *all, size_t i, size_t end, int thread) {{ while (i < end) item(i++, {unpacked}); }}
                void run({parameters}) {{ wb_parallel_for(2, {self.items}, 64, piece, (void *[]){{{", ".join(args)}}}); }}
            """
        return wb.Kernel(
            wb.Source.from_text(PRELUDES[language] + SHARED + entry, language),
            "run",
            args=args,
            space=wb.Space(BUG=[1, 0] if mutant else [0]),
            reference=self.reference if with_reference else None,
            global_size=self.items if language == "opencl" else None,
        )


def normal(*shape, scale=1.0, mean=0.0, dtype=F32):
    return lambda random: (mean + scale * random.standard_normal(shape)).astype(dtype)


def uniform(*shape, low=0.0, high=1.0, dtype=F32):
    return lambda random: random.uniform(low, high, shape).astype(dtype)


def integers(*shape, low, high, dtype=np.int32):
    return lambda random: random.integers(low, high, shape).astype(dtype)


def arrays(**makers):
    return lambda random: {name: make(random) for name, make in makers.items()}


def wide(x):
    return x.astype(F64)


def with_outliers(*shape):
    return lambda random: normal(*shape)(random) * np.where(random.random(shape) < 0.002, F32(3000), F32(1))


def padding_mask(value):
    return lambda random: np.where(np.arange(256) < 64, 0, value).astype(F32) * np.ones((32, 1), F32)


def cancelling(random):
    half = normal(16, 512, scale=100)(random)
    return random.permuted(np.concatenate([half, -half], axis=1), axis=1)


def layer_norm(x):
    centred = wide(x) - wide(x).mean(1, keepdims=True)
    return centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-5)


def scatter_add(y, at, x):
    np.add.at(y, at, x)
    return y


def attention(q, k, v):
    scores = wide(q) @ wide(k).T / 8
    return special.softmax(np.where(np.tri(32, dtype=bool), scores, -np.inf), 1) @ v


def rotary(x):
    angles = np.arange(512)[:, None] * 10000.0 ** (-np.arange(16) / 16)
    first, second = wide(x[:, :16]), wide(x[:, 16:])
    return first * np.cos(angles) - second * np.sin(angles)


def triangular(random):
    return np.tril(normal(48, 48, scale=0.1)(random), -1) + np.diag(uniform(48, low=1, high=2)(random))


DOT = "float s = 0; FOR(k, 1024) s += a[i / 64 * 1024 + k] * b[i % 64 * 1024 + k];"
OPERANDS = arrays(a=normal(64, 1024), b=normal(64, 1024))
SOFTMAX = """
    x += i * 1000, y += i * 1000;
    float top = -INFINITY, s = 0;
    FOR(k, 1000) top = fmax(top, x[k]);
    FOR(j, 1000) s += exp(x[j] - top);
    FOR(k, 1000) y[k] = exp(x[k] - top) / s;
"""
LAYER_NORM = """
    x += i * 2048, y += i * 2048;
    float mean = 0, variance = 0;
    FOR(k, 2048) mean += x[k];
    mean /= 2048;
    FOR(j, 2048) variance += (x[j] - mean) * (x[j] - mean);
    FOR(k, 2048) y[k] = (x[k] - mean) / sqrt(variance / 2048 + 1e-5f);
"""

# fmt: off
CASES = [
    # Long sums.
    Case("sum of a million, in order", arrays(x=uniform(1_000_063)), lambda x: wide(x).sum(), 1,
         "float s = 0; FOR(k, 1000063) s += x[k]; *y = s;",
         {"drops a thousand": ("1000063", "999063"), "sums in f16 steps": ("s += x[k]", "s = as_f16(s + x[k])")}),
    Case("sum in 64 lanes", arrays(x=uniform(1_000_063)), lambda x: x.sum(), 1,
         "float p[64] = {0}, s = 0; FOR(k, 1000063) p[k % 64] += x[k]; FOR(j, 64) s += p[j]; *y = s;",
         {"drops the tail": ("1000063", "1000000"), "drops a lane": ("j, 64", "j, 63"),
          "counts the head twice": ("s = 0;", "s = 0; FOR(h, 64) s += x[h];")}),
    Case("column sums, against NumPy's in f32", arrays(x=uniform(200_000, 16)), lambda x: x.sum(0), 16,
         "double s = 0; FOR(k, 200000) s += x[k * 16 + i]; y[i] = s;",
         {"drops 64 rows": ("200000", "199936"), "reads the next column": ("+ i]", "+ (i + 1) % 16]")}),
    Case("running sum, against NumPy's in f32", arrays(x=uniform(300_000)), lambda x: np.cumsum(x), 1,
         "double s = 0; FOR(k, 300000) y[k] = s += x[k];",
         {"is exclusive": ("y[k] = s += x[k]", "y[k] = s, s += x[k]"),
          "loses a carry": ("s += x[k]", "s += k % 4096 == 4095 ? 0 : x[k]")}),
    Case("sum in f64", arrays(x=normal(16, 20_000, dtype=F64)), lambda x: x.sum(1), 16,
         "double s = 0; FOR(k, 20000) s += x[i * 20000 + k]; y[i] = s;",
         {"sums in f32": ("double s", "float s"), "loads as f32": ("+= x", "+= (float)x")}, F64),
    Case("Euclidean norm", arrays(x=normal(8, 50_000)), lambda x: np.linalg.norm(wide(x), axis=1), 8,
         "float s = 0; FOR(k, 50000) s += x[i * 50000 + k] * x[i * 50000 + k]; y[i] = sqrt(s);",
         {"drops 16": ("k, 50000", "k, 49984"), "starts from 8": ("s = 0", "s = 8")}),
    # Cancellation.
    Case("sum that cancels to zero", arrays(x=cancelling), lambda x: wide(x).sum(1), 16,
         "float s = 0; FOR(k, 1024) s += x[i * 1024 + k]; y[i] = s;",
         {"drops one": ("k, 1024", "k, 1023"), "starts from 1": ("s = 0", "s = 1")}),
    Case("matmul", OPERANDS, lambda a, b: wide(a) @ b.T, 4096, DOT + "y[i] = s;",
         {"drops one product": ("k, 1024", "k, 1023"), "rounds a to TF32": ("+= a[i / 64 * 1024 + k]", "+= as_f16(a[i / 64 * 1024 + k])"),
          "transposes": ("y[i]", "y[i % 64 * 64 + i / 64]"), "stores through f16": ("= s;", "= as_f16(s);"),
          "is short in the last column": ("k, 1024", "k, i % 64 == 63 ? 1020 : 1024")}),
    Case("matmul with a sparse ReLU", OPERANDS, lambda a, b: np.maximum(wide(a) @ b.T - 75, 0), 4096,
         DOT + "y[i] = fmax(s - 75, 0.f);", {"leaks": ("0.f)", "1e-4f * (s - 75))"), "has a bias off by 0.01": ("- 75", "- 75.01f")}),
    Case("matmul with outliers", arrays(a=with_outliers(64, 1024), b=normal(64, 1024)), lambda a, b: wide(a) @ b.T, 4096,
         DOT + "y[i] = s;", {"clamps them": ("+= a[i / 64 * 1024 + k]", "+= fmin(a[i / 64 * 1024 + k], 4000.f)"),
                             "drops the first product": ("s += ", "if (k) s += ")}),
    Case("matmul of tiny values", arrays(a=normal(64, 1024, scale=1e-12), b=normal(64, 1024, scale=1e-9)),
         lambda a, b: a @ b.T, 4096, DOT + "y[i] = s;", {"writes zeros": ("= s;", "= 0;"), "is 0.1 % high": ("= s;", "= s * 1.001f;")}),
    Case("dot with K = 65,536", arrays(a=normal(16, 65536), b=normal(65536)), lambda a, b: wide(a) @ b, 16,
         "float s = 0; FOR(k, 65536) s += a[i * 65536 + k] * b[k]; y[i] = s;",
         {"drops one product": ("k, 65536", "k, 65535"), "wraps b": ("b[k]", "b[k % 65532]")}),
    Case("variance in one pass", arrays(x=normal(32, 1024, mean=1)), lambda x: wide(x).var(1), 32,
         "float s = 0, q = 0; FOR(k, 1024) s += x[i * 1024 + k], q += x[i * 1024 + k] * x[i * 1024 + k];"
         "y[i] = (q - s * s / 1024) / 1024;", {"divides by n - 1": (") / 1024", ") / 1023"), "has the mean over n - 1": ("s / 1024", "s / 1023")}),
    Case("Laplacian of a smooth field", arrays(x=lambda r: (100 + np.sin(np.arange(4098) / 9) + r.random(4098) / 99).astype(F32)),
         lambda x: wide(x[:-2]) - 2 * wide(x[1:-1]) + x[2:], 4096, "y[i] = x[i] + x[i + 2] - 2 * x[i + 1];",
         {"repeats at a tile's edge": ("x[i + 2]", "x[i + 2 - (i % 256 == 255)]"), "has a weight off by 1e-4": ("2 * x", "2.0002f * x")}),
    Case("polynomial near its roots", arrays(x=uniform(4096, low=0.5, high=3.5)),
         lambda x: (wide(x) - 1) * (wide(x) - 2) * (wide(x) - 3), 4096, "y[i] = ((x[i] - 6) * x[i] + 11) * x[i] - 6;",
         {"has a coefficient off by 1e-4": ("11", "11.001f")}),
    Case("squared distances by expansion", arrays(a=normal(32, 64), b=normal(32, 64)),
         lambda a, b: ((wide(a)[:, None] - b) ** 2).sum(2), 1024,
         "float p = 0, q = 0, s = 0; a += i / 32 * 64, b += i % 32 * 64;"
         "FOR(k, 64) p += a[k] * a[k], q += b[k] * b[k], s += a[k] * b[k]; y[i] = p + q - 2 * s;",
         {"uses one norm twice": ("p + q", "p + p"), "adds an epsilon of 0.05": ("- 2 * s", "- 2 * s + 0.05f")}),
    Case("triangular solve", arrays(a=triangular, b=normal(48)), lambda a, b: np.linalg.solve(wide(a), b), 1,
         "FOR(r, 48) { float s = b[r]; FOR(k, r) s -= a[r * 48 + k] * y[k]; y[r] = s / a[r * 49]; }",
         {"stops one short": ("k, r", "k, r - 1"), "skips the last pivot": ("s / a[r * 49]", "r == 47 ? s : s / a[r * 49]")}),
    # Normalizations and masks.
    Case("softmax", arrays(x=normal(16, 1000, scale=4)), lambda x: special.softmax(wide(x), 1), 16, SOFTMAX,
         {"leaves the tail out of the sum": ("j, 1000", "j, 992"), "adds an epsilon": ("/ s", "/ (s + 1e-3f)"),
          "flushes small terms": ("s += exp(x[j] - top)", "s += x[j] - top < -9 ? 0 : exp(x[j] - top)"),
          "has an f16 reciprocal": ("/ s", "* as_f16(1 / s)")}),
    Case("softmax of large logits", arrays(x=normal(16, 1000, scale=10, mean=200)), lambda x: special.softmax(wide(x), 1), 16,
         SOFTMAX, {"subtracts no maximum": ("fmax(top, x[k])", "0"), "clamps at -12": ("y[k] = exp(x[k] - top)", "y[k] = exp(fmax(x[k] - top, -12.f))")}),
    Case("log-sum-exp", arrays(x=normal(64, 500, scale=2)), lambda x: special.logsumexp(wide(x), 1), 64,
         "x += i * 500; float top = x[0], s = 0; FOR(k, 500) { float t = fmax(top, x[k]); s = s * exp(top - t) + exp(x[k] - t); top = t; }"
         "y[i] = top + log(s);", {"doesn't rescale": ("s * exp(top - t)", "s"), "counts the first twice": ("s = 0", "s = 1")}),
    Case("scores under a mask of -10,000", arrays(x=normal(32, 256), mask=padding_mask(-1e4)), lambda x, mask: x / 8 + mask, 8192,
         "y[i] = x[i] * 0.125f + mask[i];", {"drops the scores": ("x[i] * 0.125f + ", ""), "scales by 1/sqrt(63)": ("0.125f", "0.126f")}),
    Case("scores under a mask of -inf", arrays(x=normal(32, 256), mask=padding_mask(-np.inf)), lambda x, mask: x / 8 + mask, 8192,
         "y[i] = x[i] * 0.125f + mask[i];", {"multiplies into NaN": ("+ mask[i]", "+ (mask[i] - mask[i])"),
                                             "shifts the mask": ("mask[i]", "mask[i - (i % 256 > 0)]")}),
    Case("causal attention", arrays(q=normal(32, 64), k=normal(32, 64), v=normal(32, 64)), attention, 2048,
         "float s = 0, o = 0; FOR(t, i / 64 + 1) { float d = 0; FOR(c, 64) d += q[i / 64 * 64 + c] * k[t * 64 + c];"
         "s += exp(d / 8), o += exp(d / 8) * v[t * 64 + i % 64]; } y[i] = o / s;",
         {"sees one token ahead": ("i / 64 + 1", "i / 64 + 1 + (i < 1984)"), "adds an epsilon": ("o / s", "o / (s + 1e-4f)"),
          "drops a channel": ("c, 64", "c, 63")}),
    Case("layer norm", arrays(x=normal(8, 2048)), layer_norm, 8, LAYER_NORM,
         {"divides by n - 1": ("variance / 2048", "variance / 2047"), "has an epsilon of 1e-3": ("1e-5f", "1e-3f"),
          "leaves one out of the mean": ("k, 2048", "k, 2047")}),
    Case("layer norm with a large mean", arrays(x=normal(8, 2048, mean=30)), layer_norm, 8, LAYER_NORM,
         {"has an f16 mean": ("mean /= 2048", "mean = as_f16(mean / 2048)"), "leaves 32 out of the variance": ("j, 2048", "j, 2016")}),
    Case("RMS norm of small values", arrays(x=normal(16, 512, scale=0.02), w=uniform(512, low=0.5, high=1.5)),
         lambda x, w: x / np.sqrt((wide(x) ** 2).mean(1, keepdims=True) + 1e-6) * w, 8192,
         "float s = 0; FOR(k, 512) s += x[i / 512 * 512 + k] * x[i / 512 * 512 + k]; y[i] = x[i] / sqrt(s / 512 + 1e-6f) * w[i % 512];",
         {"has an epsilon of 1e-5": ("1e-6f", "1e-5f"), "adds it outside the root": (" + 1e-6f)", ") * (1 - 1e-6f)"),
          "skips the last weight": ("w[i % 512]", "(i % 512 < 511 ? w[i % 512] : 1)")}),
    # Elementary functions.
    Case("GELU by tanh", arrays(x=normal(8192, scale=3)),
         lambda x: wide(x) / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide(x) + 0.044715 * wide(x) ** 3))), 8192,
         "float v = x[i]; y[i] = 0.5f * v * (1 + tanh(0.7978845608f * (v + 0.044715f * v * v * v)));",
         {"has a short constant": ("0.7978845608f", "0.797f"), "has swapped digits": ("0.044715f", "0.044175f")}),
    Case("GELU by erf", arrays(x=normal(8192, scale=3)), lambda x: wide(x) * special.ndtr(wide(x)), 8192,
         "float v = x[i]; y[i] = 0.5f * v * (1 + erf(v * 0.70710678f));",
         {"uses the tanh form": ("erf(v * 0.70710678f)", "tanh(0.7978845608f * (v + 0.044715f * v * v * v))"),
          "cuts off at -3": ("y[i] = ", "y[i] = v < -3 ? 0 : ")}),
    Case("exp by a polynomial", arrays(x=uniform(8192, low=-80, high=80)), lambda x: np.exp(wide(x)), 8192,
         "float t = x[i] * 1.442695041f, n = rint(t), f = t - n;"
         "y[i] = ldexp(1 + f * (0.6931472f + f * (0.2402265f + f * (0.05550411f + f * (0.009618129f + f * 0.001333356f)))), (int)n);",
         {"has a short log2(e)": ("1.442695041f", "1.4426f"), "drops two terms": ("0.009618129f + f * 0.001333356f", "0"),
          "truncates n": ("(int)n", "(int)t")}),
    Case("softplus", arrays(x=normal(8192, scale=5)), lambda x: np.logaddexp(0, wide(x)), 8192, "y[i] = log(1 + exp(x[i]));",
         {"goes linear from 5": ("y[i] = ", "y[i] = x[i] > 5 ? x[i] : "), "goes to zero from -8": ("y[i] = ", "y[i] = x[i] < -8 ? 0 : ")}),
    Case("sine of large angles", arrays(x=uniform(8192, high=100)), lambda x: np.sin(wide(x) * 31.7), 8192,
         "y[i] = sin(x[i] * 31.7f);", {"has an f16 angle": ("x[i] * 31.7f", "as_f16(x[i] * 31.7f)"),
                                       "reduces by 6.28": ("x[i] * 31.7f", "fmod(x[i] * 31.7f, 6.28f)")}),
    Case("rotary embedding", arrays(x=normal(512, 32)), rotary, 8192,
         "double angle = i / 16 * pow(10000.0, -(i % 16) / 16.0); float a = fmod(angle, 6.283185307179586);"
         "y[i] = x[i / 16 * 32 + i % 16] * cos(a) - x[i / 16 * 32 + i % 16 + 16] * sin(a);",
         {"has the wrong sign": (") - x", ") + x"), "has a base of 10,001": ("10000.0", "10001.0")}),
    Case("Newton's root, until it settles", arrays(x=uniform(4096, low=0.01, high=100)), lambda x: np.sqrt(wide(x)), 4096,
         "float r = x[i] + 1; while (fabs(r * r - x[i]) > 1e-6f * x[i]) r = (r + x[i] / r) / 2; y[i] = r;",
         {"stops early": ("1e-6f", "1e-3f")}),
    # Updates in place, and atomics.
    Case("SGD step", arrays(y=normal(16384), g=normal(16384, scale=0.01)), lambda y, g: y - F32(1e-3) * g, 16384,
         "y[i] -= 1e-3f * g[i];", {"does nothing": ("1e-3f", "0"), "ascends": ("-=", "+="), "has a rate 10 % off": ("1e-3f", "1.1e-3f"),
                                   "skips the last 16": ("y[i] -=", "if (i < 16368) y[i] -=")}),
    Case("weight decay", arrays(y=normal(16384)), lambda y: wide(y) * (1 - 1e-5), 16384, "y[i] -= 1e-5f * y[i];",
         {"does nothing": ("1e-5f", "0"), "decays twice": ("1e-5f", "2e-5f")}),
    Case("matmul that accumulates", arrays(y=normal(64, 64, scale=1000), a=normal(64, 1024), b=normal(64, 1024)),
         lambda y, a, b: y + wide(a) @ b.T, 4096, "FOR(k, 1024) y[i] += a[i / 64 * 1024 + k] * b[i % 64 * 1024 + k];",
         {"drops one product": ("k, 1024", "k, 1023"), "overwrites": ("FOR", "y[i] = 0; FOR")}),
    Case("scatter-add by atomics", arrays(y=normal(32), at=integers(50_000, low=0, high=32), x=normal(50_000)), scatter_add, 50_000,
         "add_atomically(y + at[i], x[i]);", {"drops the last update": ("add_", "if (i < 49999) add_"), "clamps an index": ("at[i]", "(at[i] < 31 ? at[i] : 30)")}),
    Case("total by atomics", arrays(y=lambda r: np.zeros(1, F32), x=uniform(20_000)), lambda y, x: y + wide(x).sum(), 20_000,
         "add_atomically(y, x[i]);", {"drops a work-group": ("add_", "if (i < 19968) add_")}),
    # Selections.
    Case("maximum of negative rows", arrays(x=uniform(64, 1001, low=-2, high=-1)), lambda x: x.max(1), 64,
         "float top = -INFINITY; FOR(k, 1001) top = fmax(top, x[i * 1001 + k]); y[i] = top;",
         {"starts from 0": ("-INFINITY", "0"), "drops the last": ("k, 1001", "k, 1000")}),
    Case("maximum of one long row", arrays(x=normal(100_003)), lambda x: x.max(), 1,
         "float top = -INFINITY; FOR(k, 100003) top = fmax(top, x[k]); *y = top;",
         {"starts from 0": ("-INFINITY", "0"), "drops the tail": ("100003", "100000"), "skips the first": ("top = fmax", "if (k) top = fmax")}),
    Case("argmax with ties", arrays(x=lambda r: np.round(normal(256, 64)(r), 1)), lambda x: x.argmax(1).astype(np.int32), 256,
         "int best = 0; FOR(k, 64) if (x[i * 64 + k] > x[i * 64 + best]) best = k; y[i] = best;",
         {"takes the last of a tie": (">", ">="), "drops the last": ("k, 64", "k, 63")}, np.int32),
    Case("binary search of a sorted table", arrays(table=lambda r: np.sort(uniform(1000)(r)), x=uniform(4096)),
         lambda table, x: np.searchsorted(table, x).astype(np.int32), 4096,
         "int low = 0, high = 1000; while (low < high) { int middle = (low + high) / 2; if (table[middle] < x[i]) low = middle + 1;"
         "else high = middle; } y[i] = low;", {"starts one short": ("1000", "999"), "stops early": ("low < high", "low + 1 < high")}, np.int32),
    Case("gather by float indices", arrays(table=normal(500), at=integers(4096, low=0, high=500, dtype=F32)),
         lambda table, at: table[at.astype(int)], 4096, "y[i] = table[(int)at[i]];", {"wraps at 499": ("(int)at[i]", "(int)at[i] % 499")}),
    # Narrow types.
    Case("matmul in f16", arrays(a=normal(64, 1024, dtype=F16), b=normal(64, 1024, dtype=F16)), lambda a, b: wide(a) @ wide(b).T, 4096,
         "float s = 0; FOR(k, 1024) s += vload_half(i / 64 * 1024 + k, a) * vload_half(i % 64 * 1024 + k, b); vstore_half(s, i, y);",
         {"drops one product": ("k, 1024", "k, 1023"), "sums in f16": ("s += ", "s = as_f16(s) + "), "is 1 % high": ("(s, i", "(s * 1.01f, i")}, F16),
    Case("softmax over a vocabulary in f16", arrays(x=normal(2, 32000, scale=2, dtype=F16)), lambda x: special.softmax(wide(x), 1), 2,
         "float s = 0; FOR(k, 32000) s += exp(vload_half(i * 32000 + k, x));"
         "FOR(j, 32000) vstore_half(exp(vload_half(i * 32000 + j, x)) / s, i * 32000 + j, y);",
         {"sums in f16": ("s += ", "s = as_f16(s) + "), "sums all but 2,000": ("k, 32000", "k, 30000")}, F16),
    Case("cast to f16 that overflows", arrays(x=lambda r: np.where(r.random(4096) < 0.2, F32(-1e9), normal(4096)(r))), lambda x: x, 4096,
         "vstore_half(x[i], i, y);", {"saturates": ("(x[i]", "(fmax(x[i], -65504.f)"), "goes through bf16": ("(x[i]", "(from_bf16(as_uint(x[i]) >> 16)")}, F16),
    Case("matmul in bf16", arrays(a=normal(64, 512, dtype=bfloat16), b=normal(64, 512, dtype=bfloat16)), lambda a, b: wide(a) @ wide(b).T, 4096,
         "float s = 0; FOR(k, 512) s += from_bf16(a[i / 64 * 512 + k]) * from_bf16(b[i % 64 * 512 + k]); y[i] = to_bf16(s);",
         {"drops one product": ("k, 512", "k, 511"), "sums in bf16": ("s += ", "s = from_bf16(to_bf16(s)) + ")}, bfloat16),
    Case("SiLU in bf16", arrays(x=normal(8192, scale=3, dtype=bfloat16)), lambda x: wide(x) * special.expit(wide(x)), 8192,
         "float v = from_bf16(x[i]); y[i] = to_bf16(v / (1 + exp(-v)));",
         {"uses a hard sigmoid": ("v / (1 + exp(-v))", "v * fmin(fmax(v / 6 + 0.5f, 0.f), 1.f)"), "is GELU's approximation": ("-v", "-1.702f * v")}, bfloat16),
    Case("quantization to int8", arrays(x=normal(2_000_000)), lambda x: np.clip(np.rint(wide(x) / 0.03), -128, 127).astype(np.int8), 2_000_000,
         "y[i] = fmin(fmax(rint(x[i] * (1 / 0.03f)), -128.f), 127.f);",
         {"truncates": ("rint", "trunc"), "clamps at -127": ("-128.f", "-127.f"), "has an f16 scale": ("(1 / 0.03f)", "as_f16(1 / 0.03f)")}, np.int8),
    Case("int8 matmul with scales", arrays(a=integers(32, 512, low=-128, high=128, dtype=np.int8), b=integers(32, 512, low=-128, high=128, dtype=np.int8),
                                           scale=uniform(32, low=1e-3, high=2e-3)), lambda a, b, scale: wide(a) @ wide(b).T * scale, 1024,
         "int s = 0; FOR(k, 512) s += a[i / 32 * 512 + k] * b[i % 32 * 512 + k]; y[i] = s * scale[i % 32];",
         {"overflows 16 bits": ("int s", "short s"), "takes the row's scale": ("scale[i % 32]", "scale[i / 32]"),
          "has no -128": ("+= a[i / 32 * 512 + k]", "+= (a[i / 32 * 512 + k] + (a[i / 32 * 512 + k] == -128))")}),
]
# fmt: on
