// ingot/vision/detector.hpp as C functions, for ingot/vision.py. Each that can fail returns its
// message, or null.
#include <string>

#include "ingot/vision/detector.hpp"

namespace {

namespace vision = ingot::vision;

struct Handle {
  vision::Detector detector;
  std::vector<vision::Detection> found;
  std::string name;
};

/// Its pointers are valid until the next call on the handle.
struct Found {
  vision::Box box;
  float score;
  int class_id;
  const char* name;
  const vision::OrientedBox* oriented;
  const vision::Keypoint* keypoints;
  const uint8_t* mask;
  int keypoint_count;
  int mask_left, mask_top, mask_width, mask_height;
};

template <typename Work>
const char* guarded(const Work& work) {
  thread_local std::string message;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return (message = error.what()).c_str();
  }
}

}  // namespace

extern "C" {

/// `facts` gets the task, and the width and height of the camera's frames or else zeros.
INGOT_API const char* ingot_vision_open(const char* folder, int threads, Handle** handle,
                                        int* facts) {
  return guarded([&] {
    *handle = new Handle{vision::Detector(ingot::runtime::Model(folder), threads)};
    const vision::Camera camera = (*handle)->detector.camera().value_or(vision::Camera());
    facts[0] = static_cast<int>((*handle)->detector.task());
    facts[1] = camera.width;
    facts[2] = camera.height;
  });
}

INGOT_API void ingot_vision_close(Handle* handle) { delete handle; }

/// A frame of negative width is `row_bytes` of the camera's own.
INGOT_API const char* ingot_vision_detect(Handle* handle, const vision::Frame* frame,
                                          const vision::Settings* settings, size_t* count) {
  return guarded([&] {
    handle->found = frame->width < 0 ? handle->detector.detect_camera_frame(
                                           frame->pixels, frame->row_bytes, *settings)
                                     : handle->detector.detect(*frame, *settings);
    *count = handle->found.size();
  });
}

INGOT_API const char* ingot_vision_get(Handle* handle, size_t index, Found* found) {
  return guarded([&] {
    const auto& [box, score, class_id, mask, keypoints, oriented] = handle->found.at(index);
    handle->name = handle->detector.class_name(class_id);
    *found = {box,
              score,
              class_id,
              handle->name.c_str(),
              oriented ? &*oriented : nullptr,
              keypoints.data(),
              mask.pixels.data(),
              static_cast<int>(keypoints.size()),
              mask.left,
              mask.top,
              mask.width,
              mask.height};
  });
}
}
