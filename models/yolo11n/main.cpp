#include <cstdlib>
#include <fstream>
#include <iostream>

#include "models/yolo11n/network.h"

int main(int argc, char** argv) {
  char* rest = nullptr;
  const int64_t side = argc == 3 ? std::strtoll(argv[2], &rest, 10) : 640;
  const bool side_is_valid = side >= 32 && side <= 8192 && side % 32 == 0 && !(rest && *rest);
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || !side_is_valid) {
    std::cerr << "Usage: ingot-yolo11n FILE.onnx [SIDE]\n"
                 "Writes YOLO11n with untrained weights, for images of SIDE x SIDE pixels:\n"
                 "a multiple of 32 up to 8192, by default 640.\n";
    return 2;
  }
  std::ofstream file(argv[1], std::ios::binary);
  file << ingot::make_yolo11n(side);
  file.close();
  if (!file) {
    std::cerr << "error: cannot write " << argv[1] << "; check its folder and the free space\n";
    return 1;
  }
  std::cerr << "Wrote " << argv[1]
            << ". Its weights are untrained: it does YOLO11n's work, and detects nothing.\n";
}
