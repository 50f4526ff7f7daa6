#pragma once

#include <map>
#include <optional>
#include <string>

#include "frontend/frames/description.h"
#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"
#include "ingot/vision/camera.hpp"

// Inputs that take a camera's frames. Every function throws UserError on a bad description.
namespace ingot {

/// Makes each of those inputs take frames, through a conversion at the head of the graph, and
/// describes it in the graph's metadata.
void take_frames(Graph& graph, const std::map<std::string, ImageInput>& images);

/// A compiled model's, or a graph's.
using Metadata = std::vector<std::pair<std::string, std::string>>;

/// How the input `name` takes frames, if it does.
std::optional<ImageInput> recorded_image_input(const Metadata& metadata, const std::string& name);

/// The shape that the model itself has where its compiled input `name` has the shape `given`.
Shape shape_in_model(const Metadata& metadata, const std::string& name, Shape given);

/// The frames of a recorded `image`, in an input of that `shape`.
vision::Camera camera_of(const ImageInput& image, const Extents& shape = {});

}  // namespace ingot
