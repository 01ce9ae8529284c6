// A kernel's share of a Hopper compute unit: its local memory and its registers.
#pragma once

// Declares local memory past the 48 KiB that OpenCL reports: code for sm_90a may have 227 KiB. `name` is its address.

#define DECLARE_LOCAL_BYTES(name, bytes) \
    uint name;                           \
    asm("//sm_90a .shared .align 1024 .b8 " #name "_bytes[%1]; mov.u32 %0, " #name "_bytes;" : "=r"(name) : "n"(bytes))

// In a kernel's body: leaves each work-item so few registers that a compute unit holds this many work-groups.
#define REQUIRE_RESIDENT(groups) asm volatile("//sm_90a .minnctapersm %0" : : "n"(groups))

// A warpgroup gives up registers (`dec`) or takes those (`inc`), until each of its work-items has `count`.
// The kernel defines LENDS_REGISTERS: whether its warpgroups do so.
#define KEEP_REGISTERS(change, count) \
    if (LENDS_REGISTERS) asm volatile("//sm_90a setmaxnreg." #change ".sync.aligned.u32 %0;" : : "n"(count))
