import numpy as np
import pytest

import workbench as wb

X = np.random.default_rng(0).random(100, np.float32) + 1


@pytest.fixture(params=[None, "g++"])
def each_compiler(request, program, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    if request.param:
        monkeypatch.setenv("CXX", program(request.param))


def kernel_of(code, entry, language="c++", **options):
    args = {"y": wb.Out(2 * X), "x": X, "n": np.int32(X.size)}
    return wb.Kernel(wb.Source.from_text(code, language), entry, args=args, **options)


def test_the_standard_library_works_and_an_exception_becomes_a_row(each_compiler):
    code = """
        #include <stdexcept>
        #include <vector>
        #include "isa.h"
        #include "simd.h"
        #include "workbench.h"
        template <bool REFUSE> void twice(float *y, const float *x, int n) {
            if (REFUSE) throw std::runtime_error("the tile doesn't fit");
            std::vector<float> copy(x, x + n);
            for (float each : copy) *y++ = 2 * each + 0 * wb_cores();
        }"""
    space = wb.Space(REFUSE=[False, True])
    vector_isa = next((each for each in ("avx2", "neon") if each in wb.find_device("native").features), "plain")
    frame = wb.tune(kernel_of(code, "twice<REFUSE>", space=space, defines={"ISA": vector_isa})).frame.set_index(
        "REFUSE"
    )
    assert frame["status"].to_dict() == {False: "ok", True: "crashed"}
    assert "the tile doesn't fit" in frame["message"][True]


def test_configurations_keep_their_own_static_variables(each_compiler):
    code = """
        inline float &factor() { static float value = FACTOR; return value; }
        void twice(float *y, const float *x, int n) { while (n--) y[n] = factor() * x[n] * 2 / FACTOR; }"""
    assert set(wb.tune(kernel_of(code, "twice", space=wb.Space(FACTOR=[1, 4]))).frame["status"]) == {"ok"}


@pytest.mark.parametrize("entry", ["overloaded", "deduced<STEP>", "Tile<STEP>::run"])
def test_overloads_deduced_templates_and_members_are_entry_points(entry):
    code = """
        enum class Count : int {};
        template <int STEP, class T> void deduced(T *y, const T *x, long n) { while (n--) y[n] = STEP * x[n]; }
        void overloaded(double *y, const double *x, int n) {}
        void overloaded(float *y, const float *x, int n, int unused = 0) { deduced<2>(y, x, n); }
        template <int STEP> struct Tile {
            static void run(float *y, const float *x, Count n) { deduced<STEP>(y, x, int(n)); }
        };"""
    space = wb.Space(STEP=[2]) if "STEP" in entry else None
    assert wb.tune(kernel_of(code, entry, space=space)).frame["message"].tolist() == [""]


@pytest.mark.parametrize("parameters", ["float *y, float *x", "float *y, float x, int n", "float *y, float *x, int *n"])
def test_arguments_that_do_not_fit_are_refused(parameters, each_compiler):
    with pytest.raises(wb.WorkbenchError, match="don't fit the source"):
        wb.tune(kernel_of(f"void twice({parameters}) {{}}", "twice"))


def test_an_entry_point_is_no_place_for_code():
    with pytest.raises(wb.WorkbenchError, match="a name such as"):
        kernel_of("", "f<1>; abort()")


@pytest.mark.parametrize("language", ["c", "c++"])
def test_openmp_finds_a_compiler_that_has_it(language, program):
    program("g++")
    code = """
        #include <omp.h>
        void twice(float *y, const float *x, int n) {
            #pragma omp parallel for num_threads(2)
            for (int i = 0; i < n; i++) y[i] = omp_get_num_threads() * x[i];
        }"""
    assert wb.tune(kernel_of(code, "twice", language, flags="-fopenmp")).frame["message"].tolist() == [""]
