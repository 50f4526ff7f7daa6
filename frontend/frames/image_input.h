#pragma once

#include <map>
#include <optional>
#include <string>

#include "graph/ir/graph.h"
#include "ingot/compiler.hpp"

// Inputs that take a camera's frames. Every function throws UserError on a bad description.
namespace ingot {

/// Reads "bgr,model=rgb,scale=1/255,mean=0.5:0.5:0.5,std=0.25,layout=nchw", or any part of it that
/// starts with the frame's format.
ImageInput parse_image_input(const std::string& text);

/// Makes each of those inputs take frames, through a conversion at the head of the graph, and
/// describes it in the graph's metadata.
void take_frames(Graph& graph, const std::map<std::string, ImageInput>& images);

/// How the input `name` takes frames, if it does, by a compiled model's metadata.
std::optional<ImageInput> recorded_image_input(
    const std::vector<std::pair<std::string, std::string>>& metadata, const std::string& name);

/// The shape that the model itself has for frames of the shape `frames`. `image` is a recorded one.
Shape shape_in_model(const ImageInput& image, Shape frames);

}  // namespace ingot
