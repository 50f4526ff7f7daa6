#include <gtest/gtest.h>

TEST(Cuda, NeedsTheToolkit) { GTEST_SKIP() << "the CUDA Toolkit's headers were not found"; }
