"""Max pooling, and YOLO's SPPF block."""
