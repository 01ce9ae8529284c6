// Included by a C kernel that needs the type _Float16, so that a compiler without it gives the status "unsupported".
#pragma once

#ifndef __FLT16_MAX__
#error unsupported: float16 needs a C compiler with _Float16, such as GCC 12 or clang 15
#endif
