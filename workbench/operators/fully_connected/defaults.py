from functools import lru_cache
from workbench.operators.building import instruction_sets
@lru_cache(maxsize=256)
def default_config(device, layer, path=None, math=None):
    if device.language == "c":
        return dict(LAYOUT=layer.layouts[-1], ISA=instruction_sets(device)[0], TILE_M=4, TILE_K=layer.span, BLOCKS=2, AHEAD=2048, THREADS=device.compute_units)
    return dict(LAYOUT=layer.layouts[-1], PATH="decode", MATH="float", TILE_M=1, TILE_N=16, TILE_K=layer.span, BLOCKS=1, WG=1, SPLIT=1)
