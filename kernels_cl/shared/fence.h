// Ordering between work-groups. The includer defines INLINE.
#pragma once

#ifdef __NV_CL_C_VERSION
INLINE void fence_for_the_device(void) { asm volatile("membar.gl;" : : : "memory"); }
#else  // OpenCL 1.2 promises nothing between work-groups, so other GPUs get no kernel that relies on this
INLINE void fence_for_the_device(void) { mem_fence(CLK_GLOBAL_MEM_FENCE); }
#endif
