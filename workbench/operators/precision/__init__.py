"""Converts ONNX models to f16, and decides what must stay f32.

weights -> graph -> policies (roles, angles, statistics, ranges) -> rewrite -> convert, files, report
"""
