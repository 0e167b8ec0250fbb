/* Picks the target that the build names. vector.pxd documents every primitive. */
#pragma once

#if defined(TFLITE_PY_TARGET_avx512)
#include "avx512.h"
#elif defined(TFLITE_PY_TARGET_avx2)
#include "avx2.h"
#elif defined(TFLITE_PY_TARGET_neon) || defined(TFLITE_PY_TARGET_neondot)
#include "neon.h"
#else
#include "portable.h"
#endif
