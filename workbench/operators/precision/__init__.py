"""Converts ONNX models to f16, and decides what must stay f32.

weights -> prepare, reader -> policies (roles, angles, statistics, ranges) -> rewrite -> convert, files, report
"""
