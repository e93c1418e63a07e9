// The model again, with optimisation on, since a compiler has miscompiled our coroutines only then.
#include "coro/model_test.cpp"
