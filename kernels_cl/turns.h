// Sines of angles that are counted in turns. The OpenCL and the C rotary embeddings share this file.
#pragma once

#define TURNS_PER_RADIAN 0.159154937f
#define TURNS_PER_RADIAN_REST 6.42063833e-9f  // what f32 drops of it

// For floats or vectors of them. The polynomials are fits on [-1/2, 1/2], good to 1e-5.
#define SINE_OF_TURNS(t) ((t) * SINE_SERIES(((t) * (t))))
#define COSINE_OF_TURNS(t) COSINE_SERIES(((t) * (t)))
#define SINE_SERIES(q) (6.283054f + q * (-41.33112f + q * (81.36548f + q * (-74.47088f + q * 32.76871f))))
#define COSINE_SERIES(q) \
    (0.9999992f + q * (-19.73898f + q * (64.92866f + q * (-85.27163f + q * (58.79051f - q * 21.07111f)))))
