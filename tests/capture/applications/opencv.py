"""An image pipeline on OpenCV, which opens the OpenCL loader at run time."""

import cv2
import numpy as np

assert cv2.ocl.useOpenCL()
image = cv2.UMat(np.random.default_rng(0).integers(0, 256, (203, 317, 3), np.uint8))
grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
small = cv2.resize(cv2.GaussianBlur(grey, (5, 5), 1.2), (150, 100))
print(cv2.sumElems(small), small.get()[50, :5])
