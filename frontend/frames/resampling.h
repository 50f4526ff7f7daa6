#pragma once

#include "graph/ir/graph.h"
#include "ingot/vision/camera.hpp"

namespace ingot {

/// Nodes that resize `frames`, whose last dimensions are camera.shape(), and convert them. The last
/// one's output has the part that `letterbox` shows, as uint8 [..., channels, height, width]: red,
/// green and blue, or only the frames' first channel if `is_gray`.
std::vector<Node> resample_frames(const Value& frames, const vision::Camera& camera,
                                  const vision::Letterbox& letterbox, bool is_gray,
                                  const std::string& origin);

}  // namespace ingot
