"""The studies' questions, asked of OpenVINO's own kernels, which are captured from the installed wheel."""
