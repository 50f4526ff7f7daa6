// When two floating-point results match: the type, the relative term and the absolute term.
// compare.cpp includes these rows, bench/match.py reads them, and the tuner sends them to workers.
{"float64", 1e-10, 1e-14},
{"float32", 1e-4, 3e-7},
// Eight roundings, and the smallest normal float16.
{"float16", 4e-3, 6e-5},
{"bfloat16", 3.2e-2, 6e-5},
