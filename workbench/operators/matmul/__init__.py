"""Matrix products: Paddle's matmul_v2."""
