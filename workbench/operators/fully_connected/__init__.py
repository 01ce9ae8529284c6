"""Int4 fully-connected with dynamic quantization, and the study of its layouts."""
