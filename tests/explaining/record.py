"""Profiles the planted kernels on an NVIDIA GPU, for test_recorded.py: python record.py opencl|cuda [FOLDER]"""

import gzip
import json
import sys
from pathlib import Path
from unittest import mock

from planted import GPU_CAUSES, HERE, planted

import workbench as wb
from workbench.backends.nvidia import nsight

language, folder = sys.argv[1], Path(sys.argv[2]) if sys.argv[2:] else HERE
recorded = {}
with wb.DevicePool() as pool, mock.patch.object(nsight, "read_report", wraps=nsight.read_report) as reading:
    for entry in GPU_CAUSES:
        kernel = planted(entry, language)
        for name, cured in ((entry, False), (f"{entry} cured", True)):
            profile = wb.profile(kernel.variant(CURED=cured), device="gpu", energy=False, store=None, client=pool)
            print(name, profile["time_ms"], *profile.diagnosis.sentences, *profile.gaps, sep="\n  ", flush=True)
            recorded[name] = {"device": profile.device, "values": profile.values, "report": reading.call_args.args[0]}
            (folder / f"recorded-{language}.json.gz").write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))
