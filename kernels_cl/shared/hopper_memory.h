// Declares local memory past the 48 KiB that OpenCL reports: code for sm_90a may have 227 KiB. `name` is its address.
#pragma once

#define DECLARE_LOCAL_BYTES(name, bytes) \
    uint name;                           \
    asm("//sm_90a .shared .align 1024 .b8 " #name "_bytes[%1]; mov.u32 %0, " #name "_bytes;" : "=r"(name) : "n"(bytes))

// In a kernel's body: leaves each work-item so few registers that a compute unit holds this many work-groups.
#define REQUIRE_RESIDENT(groups) asm volatile("//sm_90a .minnctapersm %0" : : "n"(groups))
