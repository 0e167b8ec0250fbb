/* Stands in for the compiler's header, so that the AVX-512 kernels can be tested on a CPU that lacks it. */
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
