"""Softmax, and the study of `reqd_work_group_size`."""
